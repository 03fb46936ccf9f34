package files

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func TestTextReadsFilesAsPeopleSaveThem(t *testing.T) {
	const clean = "name: café\nnext: line\n"
	windows := strings.ReplaceAll(clean, "\n", "\r\n")
	saved := []string{clean, windows, "\ufeff" + windows, strings.ReplaceAll(clean, "\n", "\r")}
	for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
		wide, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(windows)
		saved = append(saved, wide)
	}
	for _, text := range saved {
		if got, err := Text(strings.NewReader(text), MiB); err != nil || string(got) != clean {
			t.Errorf("%q reads as %q, %v", text, got, err)
		}
	}
}

func TestTextRefusesWhatItCannotTell(t *testing.T) {
	for text, want := range map[string]string{
		"a: b\nname: caf\xe9\n": "line 2: not UTF-8", "\xff\xfea\x00b": "cut short",
		"a\x00:\x00": "UTF-16 without a byte order mark", "\x00a\x00:": "UTF-16 without a byte order mark",
		strings.Repeat("x", MiB+1): "limit of 1 MiB",
	} {
		if _, err := Text(strings.NewReader(text), MiB); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestPEMReadsAsPeopleSaveIt(t *testing.T) {
	const one = "-----BEGIN CERTIFICATE-----\nQUJD\nREVG\n-----END CERTIFICATE-----\n"
	for _, saved := range []string{
		one + one, strings.TrimSpace(one + one), "---\n# old root\n" + one + "\n# -----BEGIN CERTIFICATE-----\n" + one + "\n\n",
		strings.ReplaceAll("  "+one+one, "\n", " \n\n\t"),
	} {
		if got := TidyPEM(saved); got != one+one {
			t.Errorf("%q reads as %q", saved, got)
		}
	}
	for _, other := range []string{
		"", "# only a comment\n", "# settings\nca: |\n" + one, one + "verify on\n", "# cut short\n" + one[:40],
		one[:40] + "\n" + one, strings.Replace(one, "QUJD", "?", 1) + one,
		"-----BEGIN PGP PUBLIC KEY BLOCK-----\n\nQUJD\n-----END PGP PUBLIC KEY BLOCK-----\n",
		"-----BEGIN RSA PRIVATE KEY-----\nProc-Type: 4,ENCRYPTED\n\nQUJD\n-----END RSA PRIVATE KEY-----\n",
	} {
		if got := TidyPEM(other); got != other {
			t.Errorf("%q was changed to %q", other, got)
		}
	}
}

func TestWritePrivateReplacesAndLeavesNothingElse(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte("a longer, public text"), 0o644); err != nil {
		t.Fatal(err)
	}
	if err := WritePrivate(path, []byte("new")); err != nil {
		t.Fatal(err)
	}
	content, _ := os.ReadFile(path)
	info, _ := os.Stat(path)
	if entries, _ := os.ReadDir(filepath.Dir(path)); string(content) != "new" || info.Mode().Perm() != 0o600 ||
		len(entries) != 1 {
		t.Fatalf("%q, %v, %v", content, info.Mode(), entries)
	}
	if WritePrivate(filepath.Dir(path), nil) == nil {
		t.Fatal("a folder was replaced")
	}
}
