package plan

import (
	"strings"
	"testing"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/model"
)

func TestWayBack(t *testing.T) {
	some := []*cleanup.Part{{}}
	for name, c := range map[string]struct {
		installed, departing []*cleanup.Part
		deployed             int
		restart              bool
		want                 string
	}{
		"a first install":      {want: "meshctl uninstall istio"},
		"its rerun, or adding": {installed: some},
		"an upgrade":           {installed: some, deployed: 3, want: "meshctl rollback istio"},
		"with restarts":        {installed: some, deployed: 3, restart: true, want: "meshctl rollback istio --restart"},
		"with pruning":         {installed: some, deployed: 3, departing: some},
	} {
		p := &Plan{Ledger: Ledger{Baselines: map[string]Baseline{"base": {Deployed: 1}, "istiod": {Deployed: c.deployed}}}}
		m := &cleanup.Mesh{Profile: &model.Profile{Name: "istio"}, Parts: c.installed}
		if got := strings.Join(p.WayBack(m, &Placement{Departing: c.departing}, c.restart), " "); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
