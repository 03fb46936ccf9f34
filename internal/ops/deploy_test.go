package ops

import (
	"testing"

	"github.com/meshctl/meshctl/internal/store"
	"github.com/meshctl/meshctl/plan"
)

func TestIsOtherJob(t *testing.T) {
	for name, c := range map[string]struct {
		digest, charts   string
		untouched, other bool
	}{
		"the same":                       {digest: "d", charts: "c"},
		"other values":                   {digest: "x", charts: "c"},
		"other charts":                   {digest: "x", charts: "x", other: true},
		"other charts, between releases": {digest: "x", charts: "x", untouched: true},
	} {
		earlier := &store.Record{Digest: "d", ChartsDigest: "c"}
		earlier.Ledger.Baselines = map[string]plan.Baseline{"a/b": {Untouched: c.untouched}}
		if isOtherJob(earlier, c.digest, c.charts) != c.other {
			t.Errorf("%s: want %t", name, c.other)
		}
	}
}
