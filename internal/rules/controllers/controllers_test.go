package controllers

import (
	"fmt"
	"testing"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

func istio(t *testing.T) *model.Profile {
	for _, p := range sketch.Profiles(t) {
		if p.Name == "istio" {
			return p
		}
	}
	t.Fatal("no profile of istio")
	return nil
}

func crd(annotations ...string) *model.Object {
	o := &model.Object{Ref: model.CRDRef("as.istio.io"), CRD: &model.CRD{}, Annotations: map[string]string{}}
	for i := 0; i < len(annotations); i += 2 {
		o.Annotations[annotations[i]] = annotations[i+1]
	}
	return o
}

func TestWhatControllersDoOtherwise(t *testing.T) {
	profile := istio(t)
	inFolder := []model.Rendered{{Object: crd(), InCRDFolder: true}}
	secret := []model.Ref{{APIVersion: "v1", Kind: "Secret", Name: "tls"}}
	keep := crd(model.ResourcePolicyAnnotation, "keep")
	argo := func(c *Change) { c.Controller = ArgoCD }
	for name, c := range map[string]struct {
		edit func(base, plane, gateway *Change)
		want string
	}{
		"ordered":            {func(_, _, _ *Change) {}, ""},
		"no dependsOn":       {func(_, _, g *Change) { g.DependsOn = nil }, "warning missing-prerequisite & a/base, a/istiod"},
		"nothing else moves": {func(b, p, g *Change) { g.DependsOn, b.Writes, p.Writes = nil, false, false }, ""},
		"a cycle":            {func(_, p, _ *Change) { p.DependsOn = []string{"a/gateway"} }, "needs a/base"},
		"the same wave":      {func(_, p, _ *Change) { argo(p) }, "sync wave"},
		"a later wave":       {func(_, p, _ *Change) { argo(p); p.Wave = 1 }, ""},
		"suspended":          {func(b, _, _ *Change) { b.Suspended = true }, "warning not-in-force"},
		"other storage":      {func(b, _, _ *Change) { b.Storage = "b" }, "blocker breaking-change & storageNamespace: a"},
		"changed CRD":        {func(b, _, _ *Change) { b.Set.Changed, b.AddsCRDs = inFolder, true }, "blocker missing-prerequisite & CreateReplace"},
		"replaced CRD":       {func(b, _, _ *Change) { b.Set.Changed, b.ReplacesCRDs = inFolder, true }, ""},
		"new CRD":            {func(b, _, _ *Change) { b.Set.Created, b.CreatesCRDs = inFolder, true }, "blocker missing-prerequisite"},
		"installed CRD":      {func(b, _, _ *Change) { b.Set.Created, b.CreatesCRDs, b.Set.Existing = inFolder, true, nil }, ""},
		"dropped CRD":        {func(b, _, _ *Change) { b.Set.Spared = []*model.Object{crd()} }, "blocker crd-removal & resource-policy"},
		"kept by Helm":       {func(b, _, _ *Change) { b.Set.Spared = []*model.Object{keep} }, ""},
		"not kept by Argo":   {func(b, _, _ *Change) { argo(b); b.Set.Spared = []*model.Object{keep} }, "blocker crd-removal & Prune=false"},
		"pruned by hand":     {func(b, _, _ *Change) { argo(b); b.Prunes, b.Set.Spared = false, []*model.Object{keep} }, "warning crd-removal"},
		"Flux looks up":      {func(b, _, _ *Change) { b.Varying = secret }, ""},
		"Argo does not":      {func(b, _, _ *Change) { argo(b); b.Varying = secret }, "warning webhook-certificate & Secret tls"},
		"ignored":            {func(b, _, _ *Change) { argo(b); b.Varying, b.Ignored = secret, model.Matches{{Kind: "Secret"}} }, ""},
	} {
		t.Run(name, func(t *testing.T) {
			var changes []Change
			var earlier []string
			for _, name := range []string{"base", "istiod", "gateway"} {
				changes = append(changes, Change{
					Declaration: Declaration{Object: model.Ref{Namespace: "a", Name: name}, Controller: Flux, Storage: "a", Prunes: true, DependsOn: earlier},
					Set:         &cleanup.Changeset{Rendering: &model.Rendering{Component: profile.Component(name), Existing: &model.Release{Namespace: "a"}}},
					Writes:      true,
				})
				earlier = []string{"a/" + name}
			}
			c.edit(&changes[0], &changes[1], &changes[2])
			got := ""
			for _, f := range Judge(profile, changes) {
				got += fmt.Sprintln(f.Severity, f.Code, f.Message, f.Remedy)
			}
			sketch.Expect(t, got, c.want)
		})
	}
}

func TestWhatARemovalTakesAlong(t *testing.T) {
	part := func(release *model.Release, o *model.Object) []*cleanup.Part {
		return []*cleanup.Part{{Release: release, Objects: []*model.Object{o}}}
	}
	templated, cascading := crd(model.ReleaseNameAnnotation, "base"), &model.Object{Finalizers: []string{"resources-finalizer.argocd.argoproj.io/background"}}
	for name, holds := range map[string]bool{
		"Helm deletes a template's CRD": DeletesCRDs(part(&model.Release{}, templated)),
		"and not a crds/ folder's":      !DeletesCRDs(part(&model.Release{}, crd())),
		"Argo CD deletes none":          !DeletesCRDs(part(&model.Release{Supposed: true}, templated)),
		"Flux uninstalls":               Orphans(Declaration{Controller: Flux}, &model.Object{}, false) == "",
		"unless it is suspended":        Orphans(Declaration{Controller: Flux, Suspended: true}, &model.Object{}, false) != "",
		"Argo CD leaves all":            Orphans(Declaration{Controller: ArgoCD}, &model.Object{}, false) != "",
		"unless it has the finalizer":   Orphans(Declaration{Controller: ArgoCD}, cascading, false) == "",
	} {
		if !holds {
			t.Error(name)
		}
	}
}

func TestWhichDestinationIsMeant(t *testing.T) {
	for want, got := range map[string]string{
		" true true":     fmt.Sprintln(Meant([]string{"", ""}, "prod", false)),
		"prod true true": fmt.Sprintln(Meant([]string{"", "prod", "test"}, "prod", true)),
		"far true false": fmt.Sprintln(Meant([]string{"far", "far"}, "prod", true)),
		" false false":   fmt.Sprintln(Meant([]string{"", "far"}, "prod", false)),
	} {
		if got != want+"\n" {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAReviewOffersOnlyToAccept(t *testing.T) {
	got := Reworded(model.Findings{
		{Code: model.GitOpsManaged, Severity: model.Blocker},
		model.Finding{Code: model.MeshedWorkload, Severity: model.Blocker}.Offering(model.Choice{Flags: []string{"--workloads", "keep"}}),
		model.Finding{Code: model.VersionSkip, Severity: model.Blocker}.Advised("Go by steps:", "meshctl", "upgrade", "--stepwise"),
		model.Finding{Code: model.HandEdit, Severity: model.Blocker}.Advised("Give it with --set istiod:KEY=VALUE."),
	})
	sketch.Expect(t, fmt.Sprint(got), "--allow meshed-workload & a commit of its own & in the values of the object & "+
		"no --workloads & no gitops-managed & no --stepwise & no --set")
}

func TestReleasesThatAreChangedOneByOne(t *testing.T) {
	inv := cleanup.NewInventory(sketch.Snapshot(t, "istio"))
	m := cleanup.FindMesh(inv, istio(t))
	change := func(component, version string) Change {
		c := Change{Writes: true, Set: &cleanup.Changeset{Rendering: &model.Rendering{Component: m.Profile.Component(component), AppVersion: version}}}
		for _, part := range m.Parts {
			if part.Component.Name == component {
				c.Set.Existing = part.Release
			}
		}
		return c
	}
	astray := change("base", m.Version())
	astray.Set.Changed = []model.Rendered{{Object: &model.Object{
		Ref:      model.Ref{APIVersion: "admissionregistration.k8s.io/v1", Kind: "ValidatingWebhookConfiguration", Name: "v"},
		Webhooks: []model.Webhook{{Backend: &model.Backend{Namespace: "istio-system", Name: "istiod-nope"}}},
	}}}
	for want, changes := range map[string][]Change{
		"": {change("ztunnel", m.Version())},
		"blocker version-skip & ztunnel would be at 1.24.6": {change("ztunnel", "1.24.6")},
		"blocker version-skip & gateway would be at 1.31.0": {change("gateway", "1.31.0")},
		"warning version-skip & base & no blocker":          {change("istiod", "1.31.0"), change("gateway", "1.31.0")},
		"blocker orphaned-webhook & istiod-nope":            {astray},
	} {
		got := ""
		for _, f := range Apart(inv, m, changes) {
			got += fmt.Sprintln(f.Severity, f.Code, f.Message)
		}
		sketch.Expect(t, got, want)
	}
}
