package plan

import (
	"testing"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

type rendering = func(*model.Snapshot, *model.Rendering)

// newVersion renders a chart that changes each of its objects.
func newVersion(_ *model.Snapshot, r *model.Rendering) {
	r.ChartVersion, r.AppVersion, r.Differs = "2026.9.1", "edge-26.9.1", true
	for i := range r.Objects {
		r.Objects[i].Diff, r.Objects[i].NewPods = "+", true
	}
}

// deploying plans Linkerd as the linkerd scene has it, after edits to each rendering.
func deploying(t *testing.T, req DeployRequest, setting Setting, edits ...rendering) func(*model.Snapshot) string {
	return func(s *model.Snapshot) string {
		inv, installed := cleanup.NewInventory(s), sketch.Snapshot(t, "linkerd")
		m, _ := FindMesh(inv, setting.Profiles, "linkerd")
		if refusal := Refuse(inv, m, req, setting); refusal != nil {
			return worded(t, refusal)
		}
		placement, err := Place(inv, m, req)
		if err != nil {
			return err.Error()
		}
		for i, target := range placement.Releases {
			r := sketch.Rendered(installed, m.Profile, installed.Release(target.Namespace, target.Release))
			r.Existing = target.Existing
			for _, edit := range edits {
				edit(s, &r)
			}
			placement.Releases[i] = r
		}
		p := Deploy(inv, m, req, placement, nil, setting)
		return worded(t, p) + sketch.Lines("saves", p.Backup) + sketch.Lines("needs", p.Permissions(inv, "default"))
	}
}

func TestInstall(t *testing.T) {
	req := DeployRequest{With: []string{"viz"}}
	sketch.Table{
		"into an empty cluster": sketch.Gives("Install linkerd edge-26.8.3 & step " +
			"create-namespace:Namespace/linkerd-viz & " +
			"step install:linkerd/linkerd-crds & step probe:verify & no rollback & needs {create {Deployment.apps"),
	}.Check(t, "empty", deploying(t, req, builtInSetting(t)))
	sketch.Table{
		"again": sketch.Gives("Reconfigure linkerd edge-26.8.3 & no step"),
		"beside an unready one": sketch.Gives("step wait-ready & no step upgrade",
			sketch.Edit("Deployment linkerd-viz/tap", func(o *model.Object) { o.Workload.Unfinished = "no" })),
		"with an object gone": sketch.Gives("step upgrade:linkerd-viz/linkerd-viz & no step upgrade:linkerd/",
			sketch.Without("Service linkerd-viz/tap")),
		"without Helm": sketch.Gives("blocker ownership-conflict & step "+
			"adopt:Deployment.apps/linkerd/linkerd-identity", sketch.WithoutHelm),
		"under an operator": sketch.Gives("blocker managed-install & no step", sketch.Add("example.com/v1",
			"Operator", "mesh", ""), sketch.Owned("Deployment linkerd/linkerd-*", "Operator *")),
		"a taken name": sketch.Gives("is taken by a release of chart other",
			sketch.Without("* linkerd-viz/tap*"), sketch.Release("linkerd-viz", func(r *model.Release) {
				r.Chart, r.Objects = "other", nil
			})),
	}.Check(t, "linkerd", deploying(t, req, builtInSetting(t)))
}

func TestImpactHasTheGatewaysThatTheControlPlaneRenews(t *testing.T) {
	upgrading := func(edit rendering) func(*model.Snapshot) string {
		return func(s *model.Snapshot) string {
			inv, req := cleanup.NewInventory(s), DeployRequest{Upgrade: true, Revision: "default"}
			m := cleanup.FindMesh(inv, sketch.Profile(t, "istio"))
			placement, err := Place(inv, m, req)
			if err != nil {
				return err.Error()
			}
			for i, target := range placement.Releases {
				placement.Releases[i] = sketch.Rendered(s, m.Profile, target.Existing)
				edit(s, &placement.Releases[i])
			}
			return sketch.Lines("restarts", Deploy(inv, m, req, placement, nil, builtInSetting(t)).Impact.Restarts) + "planned"
		}
	}
	sketch.Table{
		"generated": sketch.Gives("restarts {Deployment shop/web", sketch.Generated("shop/web")),
		"injected":  sketch.Gives("planned & no shop/web"),
	}.Check(t, "istio", upgrading(func(_ *model.Snapshot, r *model.Rendering) {
		r.ChartVersion, r.AppVersion, r.Differs = "1.31.0", "1.31.0", true
		// The recorded workloads have the old version in their images.
		sketch.Drop(r, "Deployment *")
	}))
	sketch.Table{"the same version": sketch.Gives("planned & no shop/web", sketch.Generated("shop/web"))}.
		Check(t, "istio", upgrading(func(_ *model.Snapshot, r *model.Rendering) { r.Differs = true }))
}

func TestUpgrade(t *testing.T) {
	req := DeployRequest{Upgrade: true, Restart: true}
	pending := sketch.All(sketch.Release(plane, func(r *model.Release) { r.Status = "pending-upgrade" }),
		sketch.Label("Secret *"+plane+".v1", "status", "pending-upgrade"))
	sketch.Table{
		"every release": sketch.Gives("from edge-26.8.3 to edge-26.9.1 & step upgrade:linkerd-viz/ & step " +
			"rollback:linkerd/linkerd-crds on-failure & " +
			"step nudge:APIService & step roll:Deployment.apps/shop/web & no roll:Deployment.apps/linkerd & saves " +
			"Secret linkerd/linkerd-identity-issuer"),
		"a pending one": sketch.Gives("blocker pending-release & step repair-record", pending),
		"a dead webhook": sketch.Gives("blocker orphaned-webhook", sketch.AddWebhook("guard", "deployments",
			"shop/gone")),
		"a live one": sketch.Gives("dry run UPDATE Deployment linkerd/linkerd-identity",
			sketch.AddWebhook("guard", "deployments", adapter)),
		"Secrets are unread": sketch.Gives("blocker incomplete-scan", func(s *sketch.Scene) {
			s.Gaps = []model.Gap{{Type: model.TypeSecret}}
		}),
	}.Check(t, "linkerd", deploying(t, req, builtInSetting(t), newVersion))
	sketch.Table{"nothing is installed": sketch.Gives("use meshctl install linkerd")}.Check(t, "empty",
		deploying(t, req, builtInSetting(t)))

	for want, edit := range map[string]rendering{
		"blocker version-skip & downgrade": func(_ *model.Snapshot, r *model.Rendering) {
			r.ChartVersion, r.AppVersion = "1.0.0", "edge-25.1.1"
		},
		"step delete:APIService & step wait:linkerd-viz & no step delete:Service": func(_ *model.Snapshot, r *model.Rendering) {
			sketch.Drop(r, "APIService *|Service linkerd-viz/tap")
		},
		"kept {CustomResourceDefinition servers": func(_ *model.Snapshot, r *model.Rendering) {
			sketch.Drop(r, "* servers.*")
		},
		"step apply-crd:CustomResourceDefinition": func(_ *model.Snapshot, r *model.Rendering) {
			r.Objects[0].InCRDFolder, r.Objects[0].Diff = r.Objects[0].CRD != nil, "+"
		},
		"Reconfigure & step roll:Deployment.apps/shop/web & from before the upgrade": func(_ *model.Snapshot, r *model.Rendering) {
			r.Differs, r.ProxySettings = true, []string{"proxy.logLevel"}
		},
		"dry run CREATE Job linkerd/hook true": func(_ *model.Snapshot, r *model.Rendering) {
			r.Differs, r.RunningHooks = true, []model.Ref{
				{APIVersion: "batch/v1", Kind: "Job", Namespace: "linkerd", Name: "hook"},
			}
		},
	} {
		sketch.Table{"a chart": sketch.Gives(want)}.Check(t, "linkerd", deploying(t, req, builtInSetting(t), edit))
	}
}

func TestInterruptedUpgradeGoesOnFromItsBaseline(t *testing.T) {
	for want, baseline := range map[string]Baseline{
		"step wait-ready:" + plane + " & step rollback:linkerd/" + plane: {Newest: 1, Deployed: 1},
		"Reconfigure linkerd edge-26.8.3 & no step":                      {Newest: 1, Deployed: 1, Untouched: true},
		"Reconfigure linkerd edge-26.8.3 & no step & no saves":           {Newest: 5, Deployed: 5},
	} {
		setting := resuming(t, "linkerd", Ledger{Baselines: map[string]Baseline{"linkerd/" + plane: baseline}})
		sketch.Table{"resumed": sketch.Gives(want)}.Check(t, "linkerd", deploying(t, DeployRequest{Upgrade: true},
			setting))
	}
}
