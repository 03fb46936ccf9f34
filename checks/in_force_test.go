package checks

import (
	"slices"
	"testing"
	"time"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

func rewritten(pattern model.Pattern) sketch.Change {
	return sketch.Edit(pattern, func(o *model.Object) { o.Written = o.Created.Add(time.Hour) })
}

func withImage(pattern model.Pattern, image string) sketch.Change {
	return sketch.Edit(pattern, func(o *model.Object) {
		if o.Workload != nil {
			o = o.Workload.Template
		}
		o.Pod.Containers[len(o.Pod.Containers)-1].Image = image
	})
}

func TestWhatRunsIsComparedWithWhatWasMeant(t *testing.T) {
	const identity, pods = "Deployment linkerd/linkerd-identity", "Pod linkerd/linkerd-identity-*"
	reads := sketch.Edit(identity, func(o *model.Object) {
		o.Workload.Template.Pod.Environment = []model.Key{{Type: model.TypeConfigMap, Name: "linkerd-config"}}
	})
	frozen := sketch.Edit(identity, func(o *model.Object) { o.Workload.Frozen = "it is paused" })
	pinned := func(tag string) sketch.Change {
		return sketch.All(withImage(identity, "controller:"+tag), withImage(pods, "mirror.example/controller:"+tag))
	}
	sketch.Table{
		"all in force":        sketch.Gives("", reads),
		"a mounted file":      sketch.Gives("", rewritten("ConfigMap linkerd/linkerd-config")),
		"variables":           sketch.Gives("warning not-in-force & linkerd-config & meshctl restart linkerd", reads, rewritten("ConfigMap linkerd/linkerd-config")),
		"and no way to roll":  sketch.Gives("warning not-in-force & yourself", reads, frozen, rewritten("ConfigMap linkerd/linkerd-config")),
		"a held rollout":      sketch.Gives("warning not-in-force & 2 pods & paused", frozen, sketch.Edit(identity, func(o *model.Object) { o.Workload.HeldBack = 2 })),
		"an edited pod":       sketch.Gives("warning not-in-force & runs controller:mine", withImage(pods, "controller:mine")),
		"a pinned line":       sketch.Gives("warning not-in-force & runs edge-26.5.5", pinned("edge-26.5.5")),
		"a pinned patch":      sketch.Gives("info not-in-force & runs edge-26.8.1", pinned("edge-26.8.1")),
		"a variant":           sketch.Gives("", pinned("edge-26.8.3-fips")),
		"a private numbering": sketch.Gives("", pinned("2026.1.17")),
	}.CheckFindings(t, "linkerd", func(s *model.Snapshot) model.Findings {
		inv, m := findMesh(t, s, "linkerd")
		return slices.Concat(NotInForce(m, Lags(inv, m, nil)), HeldRollouts(inv, m), PinnedVersions(inv, m))
	})
}

func TestSplitTrust(t *testing.T) {
	old, next := sketch.NewCertificate(t, "root", inAYear(t), nil), sketch.NewCertificate(t, "root", inAYear(t), nil)
	trusts := func(bundle string) sketch.Change {
		return sketch.Edit("Pod shop/*", func(o *model.Object) {
			for i := range o.Pod.Containers {
				o.Pod.Containers[i].Anchors = bundle
			}
		})
	}
	others := sketch.Edit("Pod *", func(o *model.Object) {
		for i := range o.Pod.Containers {
			o.Pod.Containers[i].Anchors = ""
		}
	})
	plane := sketch.Holding("ConfigMap linkerd/linkerd-identity-trust-roots", "ca-bundle.crt", old)
	sketch.Table{
		"the same":           sketch.Gives("", others, plane, trusts(old.PEM)),
		"one in common":      sketch.Gives("", others, plane, trusts(old.PEM+next.PEM)),
		"none in common":     sketch.Gives("error split-trust & shop/web", others, plane, trusts(next.PEM)),
		"another's own mesh": sketch.Gives("", others, plane, trusts(next.PEM), sketch.Label("Pod shop/*", "linkerd.io/control-plane-ns", "other")),
	}.CheckFindings(t, "linkerd", func(s *model.Snapshot) model.Findings { return SplitTrust(findMesh(t, s, "linkerd")) })
}

func TestPodsThatCannotStartWithTheirProxy(t *testing.T) {
	quota := sketch.Add("v1", "ResourceQuota", "shop/limits", "spec: {}")
	for name, c := range map[string]struct {
		answer, chosen, want string
		given                sketch.Change
	}{
		"no rules, no probe": {answer: "failed quota: limits: must specify limits.cpu for: linkerd-proxy", given: sketch.All()},
		"a quota":            {answer: "failed quota: limits: must specify limits.cpu for: linkerd-proxy", given: quota, want: "error admission-refused ResourceQuota shop/limits"},
		"a full quota":       {answer: "exceeded quota: limits, requested: pods=1", given: quota},
		"a range":            {answer: "maximum cpu usage per Container is 1, but limit is 2", given: quota, want: "error admission-refused Namespace shop"},
		"the chosen one":     {answer: `violates PodSecurity "baseline": container "linkerd-init"`, chosen: "default", given: sketch.All(), want: "error admission-refused Namespace default"},
	} {
		t.Run(name, func(t *testing.T) {
			inv, m := findMesh(t, sketch.Snapshot(t, "linkerd", c.given), "linkerd")
			for _, p := range StartProbes(inv, m, c.chosen) {
				p.Answers = []model.Answer{{Error: c.answer}}
				inv.Probes = append(inv.Probes, p)
			}
			sketch.ExpectFindings(t, Unstartable(inv, m), c.want)
		})
	}
}

func TestEveryCertificateOfAReleaseIsJudged(t *testing.T) {
	const unlisted = "Secret linkerd-viz/tap-k8s-tls"
	ended, lasting := sketch.NewCertificate(t, "ended", time.Unix(0, 0), nil), sketch.NewCertificate(t, "lasting", inAYear(t), nil)
	leaf := sketch.NewCertificate(t, "tap.svc", time.Unix(0, 0), lasting)
	sketch.Table{
		"a chain":                    sketch.Gives("error certificate-expiry & tap.svc", sketch.Holding(unlisted, "tls.crt", leaf, lasting)),
		"a bundle with a successor":  sketch.Gives("", sketch.Holding(unlisted, "ca.crt", ended, lasting)),
		"a bundle without successor": sketch.Gives("error certificate-expiry & ended", sketch.Holding(unlisted, "ca.crt", ended)),
	}.CheckFindings(t, "linkerd", func(s *model.Snapshot) model.Findings {
		inv, m := findMesh(t, s, "linkerd")
		return Expiry(inv, m, nil)
	})
}

func TestAnInjectorThatNeedsAResourceIsProbedWithItsLabels(t *testing.T) {
	inv, m := findMesh(t, sketch.Snapshot(t, "linkerd", sketch.Add("appmesh.k8s.aws/v1", "VirtualNode", "shop/web", "spec: {}"),
		sketch.Field("VirtualNode shop/web", "spec.podSelector", `{"matchLabels": {"app": "web"}}`)), "linkerd")
	appMesh := sketch.Profile(t, "appmesh").Injection
	m.Profile.Injection.ProbeSelectors, m.Profile.Injection.ProbeDenials = appMesh.ProbeSelectors, appMesh.ProbeDenials
	if pod := InjectionProbes(inv, m, "")[0].Object; pod.Namespace != "shop" || pod.Labels["app"] != "web" {
		t.Errorf("%+v", pod)
	}
	if brokenBy(m, `admission webhook "linkerd-proxy-injector.linkerd.io" denied the request: no matching VirtualNode found`) {
		t.Error("a denial that blames the probe is no fault of the injector")
	}
}

func TestAReleaseStepsFromTheVersionThatRuns(t *testing.T) {
	for name, c := range map[string]struct{ runs, chart, wouldRun, want string }{
		"one step":                      {"1.29.6", "1.30.3", "1.30.3", ""},
		"from a pin":                    {"1.28.0", "1.30.3", "1.30.3", "blocker version-skip & from 1.28.0"},
		"the pin stays":                 {"1.28.0", "1.30.3", "1.28.0", "blocker version-skip & from 1.28.0"},
		"values alone, under a pin":     {"1.27.0", "1.29.6", "1.27.0", ""},
		"a pin that skips":              {"1.29.6", "1.29.6", "1.31.0", "blocker version-skip & to 1.31.0"},
		"the chart follows a pin":       {"1.29.9", "1.29.7", "1.29.9", ""},
		"an older chart, the same mesh": {"1.29.6", "1.28.1", "", "blocker version-skip & downgrade"},
	} {
		t.Run(name, func(t *testing.T) {
			inv, m := findMesh(t, sketch.Snapshot(t, "istio", withImage("Pod istio-system/istiod-*", "pilot:"+c.runs)), "istio")
			plane := m.ControlPlanes()[0]
			plane.Release.DeployedVersion, plane.Release.DeployedChart = "1.29.6", "1.29.6"
			next := &model.Rendering{Component: plane.Component, Existing: plane.Release, ChartVersion: c.chart, AppVersion: c.chart}
			if c.wouldRun == "" {
				next.AppVersion = "1.29.6"
			}
			pod := &model.Object{Pod: &model.Pod{Containers: []model.Container{{Name: "discovery", Image: "pilot:" + c.wouldRun}}}}
			next.Objects = []model.Rendered{{Object: &model.Object{Ref: model.Ref{Name: "istiod"}, Workload: &model.Workload{Template: pod}}}}
			sketch.ExpectFindings(t, ReleaseStep(inv, m.Profile, plane, &cleanup.Changeset{Rendering: next}, 1), c.want)
		})
	}
}

func TestWhatADeploymentTakesFromUnderPods(t *testing.T) {
	inv, m := findMesh(t, sketch.Snapshot(t, "istio"), "istio")
	injector := inv.Get(model.Key{Type: model.TypeMutatingWebhooks, Name: "istio-sidecar-injector"})
	dropping := &cleanup.Changeset{Rendering: &model.Rendering{}, Deleted: []*model.Object{injector}}
	sketch.ExpectFindings(t, DroppedRevisions(inv, m, []*cleanup.Changeset{dropping}), "blocker revision-in-use & default")
	sketch.ExpectFindings(t, DroppedRevisions(inv, m, []*cleanup.Changeset{{Rendering: &model.Rendering{}}}), "")

	plane := m.ControlPlanes()[0]
	dropping.Withdrawn = map[string][]model.Loss{plane.Component.Name: {{Change: "the switch"}}}
	sketch.ExpectFindings(t, Withdrawn(inv, m, dropping, nil), "blocker setting-lost & the switch & It carries")
	sketch.ExpectFindings(t, Withdrawn(inv, m, dropping, m.Parts), "")
}
