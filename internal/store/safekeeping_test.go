package store

import (
	"strings"
	"testing"

	"github.com/meshctl/meshctl/internal/input"
)

func TestSafekeepingIsCarriedOn(t *testing.T) {
	sealed := Safekeeping{Dir: "s3://a", EncryptTo: []string{"age1a"}}
	trusted := Safekeeping{Dir: "s3://a", NoEncrypt: true}
	for name, c := range map[string]struct {
		now, earlier Safekeeping
		want         string
	}{
		"both":                  {Safekeeping{}, sealed, "--backup-dir s3://a --encrypt-to age1a"},
		"another place":         {Safekeeping{Dir: "/b"}, sealed, "--backup-dir /b --encrypt-to age1a"},
		"never less encryption": {Safekeeping{NoEncrypt: true}, sealed, "--backup-dir s3://a --encrypt-to age1a"},
		"a trusted bucket":      {Safekeeping{}, trusted, "--backup-dir s3://a --no-encrypt"},
		"another bucket":        {Safekeeping{Dir: "s3://b"}, trusted, "refused"},
		"the local disk":        {Safekeeping{}, Safekeeping{}, ""},
	} {
		chosen := c.now.Or(c.earlier)
		got := strings.Join(chosen.Flags(), " ")
		if input.IsBad(chosen.Check("")) {
			got = "refused"
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
