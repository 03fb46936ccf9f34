package store

import (
	"crypto"
	"crypto/ecdh"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"encoding/pem"
	"errors"
	"fmt"
	"math/big"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"filippo.io/age"
	"filippo.io/age/plugin"
	"golang.org/x/crypto/ssh"
)

func keyFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "key")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestEachKindOfKeyOpensWhatItSealed(t *testing.T) {
	classic, _ := age.GenerateX25519Identity()
	hybrid, _ := age.GenerateHybridIdentity()
	pairs := map[string]string{
		"# a comment\n" + classic.Recipient().String(): classic.String(), hybrid.Recipient().String(): hybrid.String(),
	}
	_, edwards, _ := ed25519.GenerateKey(rand.Reader)
	factored, _ := rsa.GenerateKey(rand.Reader, 2048)
	for _, key := range []crypto.Signer{edwards, factored} {
		public, publicErr := ssh.NewPublicKey(key.Public())
		private, err := ssh.MarshalPrivateKey(key, "")
		if err := errors.Join(publicErr, err); err != nil {
			t.Fatal(err)
		}
		pairs[strings.TrimSpace(string(ssh.MarshalAuthorizedKey(public)))+" me@here"] = string(pem.EncodeToMemory(private))
	}
	for public, private := range pairs {
		keys, err := ReadKeys([]string{public}, keyFile(t, private))
		to, name := Encrypted{Store: Files{}, Keys: keys}, filepath.Join(t.TempDir(), "sealed")
		err = errors.Join(err, to.Write(t.Context(), name, []byte("content")))
		sealed, _ := os.ReadFile(name)
		if opened, readErr := to.Read(t.Context(), name, 1<<20); errors.Join(err, readErr) != nil ||
			string(opened) != "content" || !strings.HasPrefix(string(sealed), ageHeader) {
			t.Errorf("%.20s: %v, %v", public, err, readErr)
		}
	}
}

func TestTaggedRecipientNeedsNoPlugin(t *testing.T) {
	key, _ := ecdh.P256().GenerateKey(rand.Reader)
	point := key.PublicKey().Bytes()
	compressed := elliptic.MarshalCompressed(elliptic.P256(), new(big.Int).SetBytes(point[1:33]),
		new(big.Int).SetBytes(point[33:]))
	if keys, err := ReadKeys([]string{plugin.EncodeRecipient("tag", compressed)}, ""); err != nil || !keys.encrypt() {
		t.Fatal(err)
	}
}

func TestRefusedKeysNameTheCauseAndNotTheKey(t *testing.T) {
	classic, _ := age.GenerateX25519Identity()
	_, edwards, _ := ed25519.GenerateKey(rand.Reader)
	locked, err := ssh.MarshalPrivateKeyWithPassphrase(edwards, "", []byte("words"))
	if err != nil {
		t.Fatal(err)
	}
	expect := func(err error, key, want string) {
		if got := fmt.Sprint(err); !strings.Contains(got, want) || strings.Contains(got, key) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	for key, want := range map[string]string{
		plugin.EncodeRecipient("yubikey", make([]byte, 33)): "needs an age plugin",
		classic.Recipient().String()[:40]:                   "cut short",
		classic.String():                                    "starts with age1",
		"ecdsa-sha2-nistp256 AAAA":                          "ssh-ed25519",
	} {
		_, err := ReadKeys([]string{key}, "")
		expect(err, key, want)
	}
	for key, want := range map[string]string{
		plugin.EncodeIdentity("yubikey", make([]byte, 9)): "needs an age plugin",
		string(pem.EncodeToMemory(locked)):                "needs a passphrase",
	} {
		_, err := ReadKeys(nil, keyFile(t, key))
		expect(err, key, want)
		_, err = ReadKeys(nil, key)
		expect(err, key, "not the key itself")
	}
}
