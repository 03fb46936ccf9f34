package checks

import (
	"testing"

	"github.com/meshctl/meshctl/internal/testing/recorded"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

func TestManaged(t *testing.T) {
	operators := &model.Object{
		Ref: model.Ref{APIVersion: "sailoperator.io/v1", Kind: "IstioRevision", Name: "default"}, UID: "revision",
	}
	for name, c := range map[string]struct {
		owned, ownerExists, ownerUnread bool
		release, want                   string
	}{
		"plain Helm": {release: "istiod"},
		"a platform's add-on": {
			release: "azure-service-mesh-istio-discovery", want: "blocker managed-install",
		},
		"an operator's": {
			release: "istiod", owned: true, ownerExists: true, want: "blocker managed-install",
		},
		"an owner that cannot be read": {
			release: "istiod", owned: true, ownerUnread: true, want: "blocker managed-install",
		},
		"an owner that has gone": {release: "istiod", owned: true},
	} {
		s := recorded.Scene(t, "istio")
		if c.owned {
			recorded.Named(t, s, "Deployment istio-system/istiod").Owners = []model.Owner{
				{Type: operators.Type(), Name: operators.Name, UID: operators.UID},
			}
		}
		if c.ownerExists {
			s.Index([]*model.Object{operators})
		}
		if c.ownerUnread {
			s.Gaps = []model.Gap{{Type: operators.Type(), Forbidden: true}}
		}
		inv, m := findMesh(t, s, "istio")
		for _, p := range m.Parts {
			if p.Name == "istiod" {
				p.Name = c.release
			}
		}
		if got := verdicts(Managed(inv, m.Profile, m.Parts)); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestOperated(t *testing.T) {
	sketch.Table{
		"by Helm": sketch.Gives(""),
		"an owner": sketch.Gives("blocker managed-install Operator", sketch.Add("example.com/v1", "Operator", "mesh",
			""), sketch.Owned("Deployment kuma-system/*", "Operator *")),
		"an unknown control plane": sketch.Gives("blocker managed-install & does not recognise", sketch.WithoutHelm,
			sketch.Without("Deployment kuma-system/*"),
			sketch.Edit("Validating*", func(o *model.Object) {
				o.Name, o.Labels, o.Webhooks[0].Backend = "other", nil, nil
			})),
	}.CheckFindings(t, "kuma", onRemoval(t, "kuma", "", purge, Operated))
}

func TestEndedMeshIsNotDeployed(t *testing.T) {
	for mesh, want := range map[string]string{"osm": "blocker retired", "appmesh": "blocker retired", "consul": ""} {
		sketch.ExpectFindings(t, EndOfLife(sketch.Profile(t, mesh)), want)
	}
}
