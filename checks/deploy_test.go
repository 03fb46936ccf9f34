package checks

import (
	"slices"
	"testing"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/testing/recorded"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

// deploying applies a rule to Linkerd's releases, after edit has changed the rendering of one.
func deploying(
	t *testing.T, release string, edit func(*model.Snapshot, *model.Rendering),
	rule func(*cleanup.Inventory, *cleanup.Mesh, *cleanup.Changeset) model.Findings,
) func(*model.Snapshot) model.Findings {
	return onMesh(t, "linkerd", func(inv *cleanup.Inventory, m *cleanup.Mesh) model.Findings {
		rendering := sketch.Rendered(inv.Snapshot, m.Profile, inv.Release("linkerd", release))
		edit(inv.Snapshot, &rendering)
		return rule(inv, m, cleanup.Changes(inv, m.Profile, &rendering))
	})
}

func beforeDeploying(inv *cleanup.Inventory, _ *cleanup.Mesh, c *cleanup.Changeset) model.Findings {
	return slices.Concat(ReleaseState(inv, c, false), Carried(c), Ownership(inv, c, false), DataSafety(inv, c),
		Abandoned(inv, []*cleanup.Changeset{c}), Settings(c))
}

func TestStateOfARelease(t *testing.T) {
	const plane = "linkerd-control-plane"
	status := func(status string) sketch.Change {
		return sketch.Release(plane, func(r *model.Release) { r.Status = status })
	}
	sketch.Table{
		"deployed": sketch.Gives(""),
		"pending":  sketch.Gives("blocker pending-release & --allow", status("pending-upgrade")),
		"half uninstalled": sketch.Gives("blocker terminating-object & --release linkerd/"+plane,
			status("uninstalling")),
		"by Helm 4": sketch.Gives("", sketch.Release(plane, func(r *model.Release) {
			r.ServerSide = true
		})),
		"a namespace goes": sketch.Gives("blocker terminating-object & meshctl repair-namespace linkerd",
			sketch.Deleted("Namespace linkerd", 0)),
		"an object goes": sketch.Gives("blocker terminating-object & meshctl cleanup --plan",
			sketch.Deleted("ConfigMap *-config", 0)),
	}.CheckFindings(t, "linkerd", deploying(t, plane, func(*model.Snapshot, *model.Rendering) {}, beforeDeploying))
}

func TestWhatANewChartWouldDo(t *testing.T) {
	type edit = func(*model.Snapshot, *model.Rendering)
	adding := func(name string) edit {
		return func(s *model.Snapshot, r *model.Rendering) {
			r.Objects = append(r.Objects, model.Rendered{Object: recorded.Named(t, s, name)})
		}
	}
	dropping := func(pattern model.Pattern) edit {
		return func(_ *model.Snapshot, r *model.Rendering) { sketch.Drop(r, pattern) }
	}
	losing := func(loss model.Loss) edit {
		return func(_ *model.Snapshot, r *model.Rendering) {
			loss.Object = r.Objects[0].Ref
			r.Losses = []model.Loss{loss}
		}
	}
	storing := func(versions ...string) edit {
		return func(_ *model.Snapshot, r *model.Rendering) {
			crd := r.Objects[0]
			r.StoredCRDs = map[string][]string{crd.Name: crd.CRD.Versions}
			crd.CRD = &model.CRD{Storage: "v9", Versions: append(versions, "v9")}
		}
	}
	for release, table := range map[string]map[string]edit{
		"linkerd-control-plane": {
			"blocker ownership-conflict & --adopt":                 adding("Secret linkerd/mine"),
			"blocker ownership-conflict & release linkerd/adapter": adding("Service " + adapter),
			"blocker orphaned-webhook & would go on calling":       dropping("Service " + injector),
			"blocker hand-edit & by kubectl-edit":                  losing(model.Loss{Editor: "kubectl-edit"}),
			"warning hand-edit & your values": losing(model.Loss{
				Editor: "kubectl-edit", Requested: true,
			}),
			"blocker setting-lost & post-renderer": losing(model.Loss{}),
			"blocker setting-lost & the new one is a wrapper": func(_ *model.Snapshot, r *model.Rendering) {
				r.Wraps = true
			},
			"blocker ownership-conflict & cannot be changed in place": func(_ *model.Snapshot, r *model.Rendering) {
				r.Objects[0].Immutable = "spec.selector"
			},
			"warning carried-value & never mentions & pinned image & chart no longer has": func(_ *model.Snapshot, r *model.Rendering) {
				r.UnreadValues, r.PinnedValues, r.LostValues = []string{"a"}, []string{"b"}, []string{"c"}
			},
			"warning removed-api": func(_ *model.Snapshot, r *model.Rendering) {
				r.Outdated = map[*model.Object][]model.Ref{r.Existing.Records[0]: {{Kind: "PodSecurityPolicy"}}}
			},
		},
		"linkerd-crds": {
			"warning crd-removal & kubectl delete": dropping("* servers.*"),
			"blocker stored-version":               storing(),
			"warning stored-version & a rollback":  storing("v1alpha1", "v1alpha2", "v1beta1"),
		},
	} {
		for want, change := range table {
			sketch.ExpectFindings(t, deploying(t, release, change, beforeDeploying)(sketch.Snapshot(t, "linkerd")),
				want)
		}
	}
}
