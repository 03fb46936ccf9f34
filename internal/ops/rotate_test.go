package ops

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/meshctl/meshctl/internal/identity"
	"github.com/meshctl/meshctl/internal/jobs/rotate"
)

func TestRotationWritesTheKeyAlone(t *testing.T) {
	pair, err := identity.Generate("root", "issuer", time.Now())
	if err != nil {
		t.Fatal(err)
	}
	text := "-----BEGIN EC PARAMETERS-----\nBggqhkjOPQMBBw==\n-----END EC PARAMETERS-----\n" + pair.IssuerKey
	r := &Rotate{}
	r.IssuerKey = filepath.Join(t.TempDir(), "key")
	if err := os.WriteFile(r.IssuerKey, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	if r.readFiles(); r.Files.given.IssuerKey != pair.IssuerKey {
		t.Error("from a file: ", r.Files.unread)
	}
	if stored := (rotate.Job{What: rotate.Issuer, New: identity.Pair{IssuerKey: text}}); stored.Wanted().IssuerKey != pair.IssuerKey {
		t.Error("from a stored job")
	}
}
