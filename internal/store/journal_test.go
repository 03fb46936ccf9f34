package store

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"filippo.io/age"
)

func TestJournalInPiecesIsReadWholeOrNotAtAll(t *testing.T) {
	identity, err := age.GenerateX25519Identity()
	if err != nil {
		t.Fatal(err)
	}
	for name, keys := range map[string]Keys{
		"b.json.journal": {}, "b.json.age.journal": {[]age.Recipient{identity.Recipient()}, []age.Identity{identity}},
	} {
		ctx, to := t.Context(), Encrypted{Store: Files{}, Keys: keys}
		j := &journal{to: to, name: filepath.Join(t.TempDir(), name), inPieces: true}
		if err := errors.Join(j.reset(ctx), j.add(ctx, []byte("{}\n"), true), j.add(ctx, []byte("{}\n"), true)); err != nil {
			t.Fatal(err)
		}
		replay := func() string {
			b := &Backup{}
			return fmt.Sprint(errors.Join(b.index(), b.replay(ctx, to, j.name)))
		}
		first := pieceName(j.name, j.series, 1)
		for _, c := range []struct {
			want   string
			damage func() error
		}{
			{"<nil>", func() error { return nil }},
			{"truncated", func() error { return os.Truncate(first, 1) }},
			{"truncated", func() error { return os.Truncate(first, 0) }},
			{"lacks its piece", func() error { return os.Remove(first) }},
		} {
			if err := c.damage(); err != nil || !strings.Contains(replay(), c.want) {
				t.Errorf("%s: got %s, want %s (%v)", name, replay(), c.want, err)
			}
		}
	}
}
