package plan

import (
	"slices"
	"strings"
	"testing"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/testing/recorded"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

func TestGatewayClassesGoOnlyIfIstiodMadeThem(t *testing.T) {
	for _, c := range []struct {
		name, controller string
		goes, listed     bool
	}{
		{"istio", "istio.io/gateway-controller", true, false},
		{"istio-agentgateway-waypoint", "istio.io/agentgateway-waypoint-controller", true, false},
		{"mine", "istio.io/gateway-controller", false, true},
		{"istio", "example.com/other", false, false},
	} {
		s := recorded.Scene(t, "istio")
		class := &model.Object{
			Ref: model.Ref{APIVersion: "gateway.networking.k8s.io/v1", Kind: "GatewayClass", Name: c.name},
			UID: "class", Fields: map[string]string{"spec.controllerName": c.controller},
		}
		s.Index([]*model.Object{class})
		p, err := Uninstall(cleanup.NewInventory(s), UninstallRequest{}, builtInSetting(t))
		if err != nil {
			t.Fatal(err)
		}
		goes := writeOf(p, class.String()).Action == Delete
		listed := slices.ContainsFunc(p.Kept, func(k cleanup.Kept) bool { return k.Object == class.Ref })
		if goes != c.goes || listed != c.listed {
			t.Errorf("%+v: goes %t, listed as kept %t", c, goes, listed)
		}
	}
}

var purging = UninstallRequest{
	Choices: cleanup.Choices{Foreign: cleanup.Delete, CRDs: cleanup.Delete, Workloads: cleanup.Unmesh},
}

func uninstalling(t *testing.T, req UninstallRequest) func(*model.Snapshot) string {
	return func(s *model.Snapshot) string {
		p, err := Uninstall(cleanup.NewInventory(s), req, builtInSetting(t))
		if err != nil {
			return err.Error()
		}
		return worded(t, p)
	}
}

func TestWhatAnUninstallMeans(t *testing.T) {
	for want, req := range map[string]UninstallRequest{
		"Linkerd is not installed":                    {Mesh: "linkerd"},
		"linkerd has no revisions":                    {Mesh: "linkerd", Revision: "a"},
		"warning no-match & (revision canary)":        {Revision: "other"},
		"Uninstall istio control plane istiod-canary": {Revision: "canary"},
		"one of that name in namespace ingress":       {Release: "shop/ingress"},
		"Did you mean istiod?":                        {Release: "istio-system/istoid"},
	} {
		sketch.Expect(t, uninstalling(t, req)(sketch.Snapshot(t, "istio")), want)
	}
}

func TestABlockedTeardownNamesWhatAChoiceUncovers(t *testing.T) {
	inv, setting := cleanup.NewInventory(sketch.Snapshot(t, "istio")), builtInSetting(t)
	req := UninstallRequest{Choices: cleanup.Choices{Foreign: cleanup.Block, CRDs: cleanup.Block, Workloads: cleanup.Block}}
	p, err := Uninstall(inv, req, setting)
	if err != nil || !p.Blocked() {
		t.Fatalf("meshed workloads should block: %v", err)
	}
	sketch.Expect(t, strings.Join(NextBlockers(inv, req, setting, p), "\n"), "With --workloads unmesh, strict-policy would block next")
}

func TestTeardown(t *testing.T) {
	hooked := func(namespace string) sketch.Change {
		return sketch.Release(plane, func(r *model.Release) {
			job := model.Ref{APIVersion: "batch/v1", Kind: "Job", Namespace: namespace, Name: "goodbye"}
			r.Hooks = []model.Hook{{Ref: job, Events: []string{preDelete}}}
		})
	}
	sketch.Table{
		"the whole": sketch.Gives("step roll:Deployment.apps/shop/web & step remove-marks:Namespace/shop " +
			"& step recheck:namespaces & step verify"),
		"a hook": sketch.Gives("step run-hook:Job.batch/linkerd/goodbye & step clear-hooks",
			hooked("linkerd")),
		"one with no place": sketch.Gives("warning skipped-hook & no run-hook", hooked("gone")),
		"a dead webhook of it": sketch.Gives(
			"step delete:ValidatingWebhookConfiguration.admissionregistration.k8s.io/own before-lock",
			sketch.AddWebhook("own", "leases", validator), sketch.Unready(validator)),
		"a mixed webhook": sketch.Gives("step remove-webhooks & [adapter-prometheus-adapter.example.com]",
			sketch.AddWebhook("mixed", "nodes", adapter, "shop/other")),
		"a shared CRD": sketch.Gives("step remove-marks:CustomResourceDefinition", sketch.AddCRD("HTTPRoute",
			"gateway.networking.k8s.io"), sketch.Shipped("* httproutes.*", "linkerd-crds"),
			sketch.Annotate("* httproutes.*", model.ReleaseNameAnnotation, "linkerd-crds"),
			sketch.Annotate("* httproutes.*", model.ReleaseNamespaceAnnotation, "linkerd")),
		"a dormant workload": sketch.Gives("step remove-marks:Deployment.apps/default/idle",
			sketch.Add("apps/v1", "Deployment", "default/idle",
				"spec: {template: {metadata: {annotations: {linkerd.io/inject: enabled}}}}")),
		"an owner": sketch.Gives("blocker managed-install", sketch.Add("example.com/v1", "Operator", "mesh", ""),
			sketch.Owned("Deployment linkerd/linkerd-*", "Operator *")),
	}.Check(t, "linkerd", uninstalling(t, purging))
	sketch.Table{
		"a network plugin": sketch.Gives("step watch-nodes:istio-cni"),
		"an injector that needs no opt-in": sketch.Gives("step remove-webhooks:Mutating",
			sketch.Edit("Mutating* istio-sidecar-injector", func(o *model.Object) {
				o.Webhooks[0].NamespaceSelector, o.Webhooks[0].ObjectSelector = nil, nil
			})),
		"an ambient pod": sketch.Gives("step wait-unenrolled", sketch.Annotate("Pod shop/*",
			"ambient.istio.io/redirection", "enabled"),
			sketch.Edit("Pod shop/*", func(o *model.Object) { o.Pod.Containers = nil })),
	}.Check(t, "istio", uninstalling(t, purging))
}

func TestWhatIsLeftAfterAnUninstall(t *testing.T) {
	p, err := Uninstall(cleanup.NewInventory(sketch.Snapshot(t, "linkerd")), purging, builtInSetting(t))
	if err != nil {
		t.Fatal(err)
	}
	const rbac, role = "rbac.authorization.k8s.io/v1", "ClusterRole *late"
	sketch.Table{
		"nothing":         sketch.Gives(""),
		"a CRD":           sketch.Gives("links.linkerd.io", sketch.AddCRD("Link", "linkerd.io")),
		"somebody else's": sketch.Gives("", sketch.Add(rbac, "ClusterRole", "late", "")),
		"with Helm's marks": sketch.Gives("ClusterRole late", sketch.Add(rbac, "ClusterRole", "late", ""),
			sketch.Label(role, model.ManagedByLabel, "Helm"),
			sketch.Annotate(role, model.ReleaseNameAnnotation, plane), sketch.Annotate(role,
				model.ReleaseNamespaceAnnotation, "linkerd")),
	}.Check(t, "empty", func(s *model.Snapshot) string {
		left, _ := p.Left(cleanup.NewInventory(s), purging, sketch.Profiles(t))
		return sketch.Lines("", left)
	})
}
