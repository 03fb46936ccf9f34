package checks

import (
	"slices"
	"strings"
	"testing"

	"github.com/meshctl/meshctl/internal/testing/recorded"
	"github.com/meshctl/meshctl/model"
)

func TestIntegrity(t *testing.T) {
	const issuer = "Secret linkerd/linkerd-identity-issuer"
	for name, c := range map[string]struct {
		without, status string
		gaps            []model.Gap
		want            string
	}{
		"whole":                  {},
		"no issuer":              {without: issuer, want: "error missing-object"},
		"Secrets cannot be read": {without: issuer, gaps: []model.Gap{{Type: model.TypeSecret}}},
		"no account":             {without: "ServiceAccount linkerd/linkerd-identity", want: "warning missing-object"},
		"part of an extension":   {without: "Service linkerd-viz/tap", want: "warning missing-object"},
		"scaled to zero":         {without: "Pod linkerd/linkerd-identity-", want: "error workload-unready"},
		"midway":                 {status: "pending-upgrade", want: "warning pending-release"},
	} {
		whole := recorded.Scene(t, "linkerd")
		s := &model.Snapshot{Time: whole.Time, Resources: whole.Resources, Releases: whole.Releases, Gaps: c.gaps}
		s.Index(slices.DeleteFunc(slices.Clone(whole.Objects()), func(o *model.Object) bool {
			return c.without != "" && strings.HasPrefix(o.String(), c.without)
		}))
		if c.status != "" {
			s.Release("linkerd", "linkerd-crds").Status = c.status
		}
		if got := verdicts(Integrity(findMesh(t, s, "linkerd"))); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
