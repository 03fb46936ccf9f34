package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"filippo.io/age"
	"filippo.io/age/armor"

	"github.com/meshctl/meshctl/internal/files"
)

const (
	ageSuffix = ".age"
	ageHeader = "age-encryption.org/"
)

// Keys say whom documents are encrypted to, and what opens them. The zero value does neither.
type Keys struct {
	recipients []age.Recipient
	identities []age.Identity
}

// ReadKeys parses age recipients, and reads a file of identities unless its path is empty.
// No error quotes either, since a private key is easily given in the wrong place.
func ReadKeys(recipients []string, identityFile string) (keys Keys, err error) {
	for i, text := range recipients {
		parsed, err := age.ParseRecipients(strings.NewReader(trimLines(text)))
		if err != nil {
			return keys, fmt.Errorf("--encrypt-to: recipient %d is no age public key, which starts with age1; "+
				"age-keygen -y prints that of a key file", i+1)
		}
		keys.recipients = append(keys.recipients, parsed...)
	}
	if keys.encrypt() {
		// Some kinds of recipient cannot be mixed.
		if _, err := age.Encrypt(io.Discard, keys.recipients...); err != nil {
			return keys, fmt.Errorf("--encrypt-to: %w", err)
		}
	}
	if identityFile == "" {
		return keys, nil
	} else if strings.Contains(identityFile, "AGE-SECRET-KEY-") {
		return keys, errors.New("--decrypt-with takes the path of a key file, and not the key itself")
	}
	text, err := files.ReadText(identityFile, files.MiB)
	if err != nil {
		return keys, fmt.Errorf("--decrypt-with %w", err)
	}
	if keys.identities, err = age.ParseIdentities(strings.NewReader(trimLines(string(text)))); err != nil {
		return keys, fmt.Errorf("--decrypt-with %s: not a key file as age-keygen writes it, in which each line is a "+
			"comment or a whole AGE-SECRET-KEY", identityFile)
	}
	return keys, nil
}

func trimLines(text string) string {
	var trimmed strings.Builder
	for line := range strings.Lines(text) {
		trimmed.WriteString(strings.TrimSpace(line) + "\n")
	}
	return trimmed.String()
}

func (k Keys) encrypt() bool { return len(k.recipients) > 0 }

// Encrypted encrypts what it writes if it has recipients, and opens what it finds encrypted.
type Encrypted struct {
	Store
	Keys Keys
}

// Write implements Store.
func (e Encrypted) Write(ctx context.Context, name string, data []byte) error {
	if !e.Keys.encrypt() {
		return e.Store.Write(ctx, name, data)
	}
	var sealed bytes.Buffer
	w, err := age.Encrypt(&sealed, e.Keys.recipients...)
	if err == nil {
		_, err = w.Write(data)
		err = errors.Join(err, w.Close())
	}
	if err != nil {
		return fmt.Errorf("encrypt %s: %w", name, err)
	}
	return e.Store.Write(ctx, name, sealed.Bytes())
}

// Read implements Store. It returns nothing of a document unless all of it is genuine.
func (e Encrypted) Read(ctx context.Context, name string, limit int64) ([]byte, error) {
	data, err := e.Store.Read(ctx, name, limit)
	var sealed io.Reader = bytes.NewReader(data)
	switch {
	case err != nil:
		return nil, err
	case bytes.HasPrefix(data, []byte(armor.Header)):
		sealed = armor.NewReader(sealed)
	case len(data) < len(ageHeader) && strings.Contains(name, ".json"+ageSuffix):
		return nil, fmt.Errorf("%s is truncated", name)
	case !bytes.HasPrefix(data, []byte(ageHeader)):
		return data, nil
	}
	if len(e.Keys.identities) == 0 {
		return nil, fmt.Errorf("%s is encrypted; give its key file with --decrypt-with", name)
	}
	plain, err := age.Decrypt(sealed, e.Keys.identities...)
	if errors.As(err, new(*age.NoIdentityMatchError)) {
		return nil, fmt.Errorf("%s is encrypted to another key than --decrypt-with gives", name)
	} else if err == nil {
		data, err = io.ReadAll(plain)
	}
	if err != nil {
		return nil, fmt.Errorf("%s cannot be decrypted, because it is truncated or damaged: %w", name, err)
	}
	return data, nil
}
