package canary

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/internal/jobs"
	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/internal/rules/history"
	"github.com/meshctl/meshctl/internal/rules/quirks"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

const (
	oldRelease, newRelease, gatewayRelease = "istio-system/istiod", "istio-system/istiod-canary", "ingress/ingress"
	rev                                    = "istio.io/rev"
)

func at(version string, releases ...string) (changes sketch.Change) {
	return func(s *sketch.Scene) {
		for _, name := range releases {
			sketch.Release(name, func(r *model.Release) { r.DeployedVersion = version })(s)
		}
	}
}

func uninstalled(release string) sketch.Change {
	return func(s *sketch.Scene) {
		s.Releases = slices.DeleteFunc(s.Releases, func(r *model.Release) bool { return r.Name == release })
		for _, o := range s.Named("*") {
			if o.Annotations[model.ReleaseNameAnnotation] == release {
				sketch.Without(model.Pattern(o.String()))(s)
			}
		}
	}
}

func injector(on bool) sketch.Change {
	return sketch.Edit("MutatingWebhookConfiguration istio-sidecar-injector", func(o *model.Object) {
		for i := range o.Webhooks {
			if o.Webhooks[i].ObjectSelector = nil; !on {
				o.Webhooks[i].ObjectSelector = &metav1.LabelSelector{MatchLabels: map[string]string{quirks.DeactivatedLabel: "never-match"}}
			}
		}
	})
}

var (
	installed = sketch.All(at("1.29.6", "istiod", "istio-cni", "ingress"), at("1.30.3", "istiod-canary", "istio-base"),
		sketch.Label("ValidatingWebhookConfiguration *", rev, "default"))
	tagged = sketch.All(sketch.Add("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "istio-revision-tag-default",
		"metadata: {labels: {istio.io/tag: default, istio.io/rev: canary}, annotations: {meta.helm.sh/release-name: istiod-canary, meta.helm.sh/release-namespace: istio-system}}"),
		sketch.Shipped("* istio-revision-tag-default", "istiod-canary"))
	moved = sketch.All(installed, tagged, injector(false), at("1.30.3", "istio-cni", "ingress"), sketch.Without("Pod shop/*|Pod ingress/*"),
		sketch.Label("ValidatingWebhookConfiguration *", rev, "canary"), sketch.Release("istio-base", func(r *model.Release) {
			r.Objects = slices.DeleteFunc(r.Objects, func(d model.Declared) bool { return d.Type() == model.TypeValidatingWebhooks })
		}))
	pauses = map[string]sketch.Change{Install: installed, Move: moved}
)

// see gives each release a first revision and, once the job has moved it, a second.
func see(t *testing.T, job Job, changes ...sketch.Change) Snapshot {
	inv, m := find(t, sketch.Snapshot(t, "istio", changes...))
	s := Snapshot{
		Inv: inv, Mesh: m, ID: "job", Record: apiobject.CoreRef("ConfigMap", "default", "record"),
		Values: map[string]history.Settings{}, History: map[string][]Revision{},
	}
	for _, r := range inv.Releases {
		s.revise(r.Path(), map[bool]string{true: s.ID}[r.Path() == newRelease], nil)
		if job.Stage == Move && r.Path() != newRelease {
			s.revise(r.Path(), s.ID, history.Settings{"revisionTags": "moved"})
		}
	}
	return s
}

func (s Snapshot) revise(path, by string, values history.Settings) {
	s.Values[path] = maps.Collect(maps.All(s.Values[path]))
	maps.Copy(s.Values[path], values)
	s.History[path] = append(s.History[path], Revision{Values: s.Values[path], Revision: history.Revision{
		Number: len(s.History[path]) + 1, Status: "deployed", Job: by, Digest: fmt.Sprint(s.Values[path]),
	}})
}

// worded gives the position, the guards, and each phase with what its changes make of empty objects.
func worded(t *testing.T, job Job, s Snapshot, abort bool) string {
	job, err := job.Settle(s.Mesh, Request{Abort: abort})
	if err != nil {
		return err.Error()
	}
	look := jobs.At(job, s)
	if p := look.Position; p.Diverged != nil {
		return sketch.Worded(model.Findings{*p.Diverged})
	} else if p.Reached() || p.Resting {
		return fmt.Sprint("reached ", p.Reached())
	}
	text := fmt.Sprintln(job.Title(s), look.Position, sketch.Worded(look.Guards()))
	for _, phase := range look.Plan() {
		if phase.Deployment != nil {
			for _, r := range phase.Deployment.Releases {
				text += fmt.Sprintln(phase.Name, "deploys", r.Part != nil && r.Part.Release != nil, r.Set, "at", r.Returns)
			}
		}
		for _, step := range phase.First {
			o, values := apiobject.New(step.Object), map[string]any{}
			if step.Amendment != nil {
				err = step.Amendment.Values(values)
			} else if step.Change != nil {
				err = step.Change(o)
			}
			if text += fmt.Sprintln(phase.Name, step.Action, step.Object, o.GetLabels(), values); err != nil {
				t.Error(err)
			}
		}
		if phase.Removal != "" || len(slices.Concat(phase.Restarts...)) > 0 {
			text += fmt.Sprintln(phase.Name, "removes", phase.Removal, "rolls", len(slices.Concat(phase.Restarts...)))
		}
	}
	return text
}

func TestEveryDisturbanceOfEveryPause(t *testing.T) {
	given := func(path string) func(Snapshot) {
		return func(s Snapshot) { s.revise(path, "", history.Settings{"policy": "REGISTRY_ONLY"}) }
	}
	const onward, backward = "Stage move is due: the tag default & tags deploys true map[revisionTags:[default]]", "Stage undo-move is due"
	const retires, lost = "Stage retire is due & finish removes default", " & blocker setting-lost & policy"
	type ways struct{ on, back string }
	for name, c := range map[string]struct {
		change        sketch.Change
		revise        func(Snapshot)
		install, move ways
	}{
		"none":                       {nil, nil, ways{onward + " & no blocker", backward + " & no blocker"}, ways{retires + " & no blocker", backward + " & tags delete & at 1 & no blocker"}},
		"the old one gets a value":   {nil, given(oldRelease), ways{onward + lost, backward + " & no blocker"}, ways{retires + lost, backward + lost}},
		"the new one gets a value":   {nil, given(newRelease), ways{onward + " & no blocker", backward + lost}, ways{retires + " & no blocker", backward + lost}},
		"a gateway gets a value":     {nil, given(gatewayRelease), ways{onward + " & no blocker", backward + " & no blocker"}, ways{retires + " & no blocker", backward + lost}},
		"the old one is rolled back": {injector(true), nil, ways{onward, backward}, ways{"the injector of revision default is still on & tags edit", backward}},
		"a gateway is rolled back":   {at("1.29.6", "ingress"), nil, ways{onward, backward}, ways{"release ingress/ingress is at 1.29.6 & gateways deploys", backward}},
		"the CRDs are rolled back":   {at("1.29.6", "istio-base"), nil, ways{"Stage install is due", backward}, ways{"Stage install is due", backward}},
		"a release is left pending": {
			sketch.Release("ingress", func(r *model.Release) { r.Status = "pending-upgrade" }), nil,
			ways{onward, backward + " & gateways deploys"}, ways{"ingress is pending-upgrade", backward},
		},
		"a namespace names the new one": {
			sketch.Add("v1", "Namespace", "late", "metadata: {labels: {istio.io/rev: canary}}"), nil,
			ways{onward, "labels edit Namespace late map[istio.io/rev:default]"}, ways{retires, "labels edit Namespace late"},
		},
		"the old one is removed": {uninstalled("istiod"), nil, ways{onward, "way back & no --abort"}, ways{"reached true", "way back & no --abort"}},
		"the new one is removed": {
			uninstalled("istiod-canary"), nil, ways{"Stage install is due & release deploys false", backward},
			ways{"Stage install is due", "does not serve the default itself"},
		},
		"both are removed": {
			sketch.All(uninstalled("istiod"), uninstalled("istiod-canary")), nil,
			ways{"kubectl delete", "kubectl delete"}, ways{"kubectl delete", "kubectl delete"},
		},
	} {
		for pause, want := range map[string]ways{Install: c.install, Move: c.move} {
			t.Run(name+" after "+pause, func(t *testing.T) {
				job, changes := Job{From: "default", To: "canary", Version: "1.30.3", Inherited: 1, Stage: pause}, []sketch.Change{pauses[pause]}
				if c.change != nil {
					changes = append(changes, c.change)
				}
				s := see(t, job, changes...)
				if c.revise != nil {
					c.revise(s)
				}
				sketch.Expect(t, worded(t, job, s, false), want.on)
				sketch.Expect(t, worded(t, job, s, true), want.back)
			})
		}
	}
}

func TestWhatTheFirstLookSays(t *testing.T) {
	gateway := sketch.All(sketch.Add("gateway.networking.k8s.io/v1", "Gateway", "shop/front", ""), sketch.Field("Gateway *", "spec.gatewayClassName", "istio"))
	running := func(version string) sketch.Change {
		return sketch.All(at(version, "istiod"), sketch.Edit("Pod istio-system/istiod-5*", func(o *model.Object) { o.Pod.Containers[0].Image = "pilot:" + version }))
	}
	for want, change := range map[string]sketch.Change{
		"pin edit Gateway shop/front map[istio.io/rev:canary] & no empties": sketch.All(gateway, running("1.29.6")),
		"1.29.4 empties the routes & shop/front":                            sketch.All(gateway, running("1.29.4")),
		"Stage move & no pin":                                               sketch.All(gateway, sketch.Label("Gateway *", rev, "prod")),
		"blocker version-skip":                                              running("1.28.1"),
	} {
		job := Job{From: "default", To: "canary", Version: "1.30.3"}
		s := see(t, job, installed, change)
		s.Record = model.Ref{}
		sketch.Expect(t, worded(t, job, s, false), want)
	}
	job := Job{From: "default", To: "canary", Version: "1.30.3"}
	s := see(t, job, installed)
	sketch.Expect(t, fmt.Sprint(len(job.Whole(s).Releases), job.Releases(s), job.Affected(s)), "3 [ingress/ingress & istiod-predecessor")
	s.Only = []string{"shop"}
	sketch.Expect(t, worded(t, job, s, false), "labels edit Namespace shop map[istio.io/rev:canary] & rolls 1 & no tags")
	s.Only = []string{"early"}
	sketch.Expect(t, worded(t, job, s, false), "reached false")
	s.Unapplied = []string{newRelease}
	sketch.Expect(t, worded(t, job, s, false), "Stage install is due & lacks the values")
}

func TestAGatewayThatIstiodRenewsIsImpactAndNoHoldout(t *testing.T) {
	job := Job{From: "default", To: "canary", Version: "1.30.3"}
	s := see(t, job, installed, sketch.Generated("shop/web"))
	sketch.Expect(t, fmt.Sprint(job.outline(s)[1].Impact.Restarts, job.restart(s).Findings), "Deployment shop/web & no holds the job back")
}

func TestARequestIsSettled(t *testing.T) {
	begun := Job{From: "default", To: "canary", Version: "1.30.3"}
	one := uninstalled("istiod-canary")
	for want, c := range map[string]struct {
		job     Job
		request Request
		change  sketch.Change
	}{
		"default to 1-31-0":       {Job{}, Request{Version: "1.31.0"}, one},
		"several control planes":  {Job{}, Request{Version: "1.31.0"}, installed},
		"default to canary, true": {Job{}, Request{Abort: true}, installed},
		"there is no revision":    {Job{}, Request{Abort: true, Revision: "other"}, installed},
		"is the installed one":    {Job{}, Request{Version: "1.31.0", Revision: "default"}, one},
		"take it over first":      {Job{}, Request{Version: "1.30.3", Revision: "canary"}, sketch.WithoutHelm},
		"A canary to 1.30.3":      {begun, Request{Version: "1.31.0"}, installed},
		"is being taken back":     {Job{From: "default", To: "canary", Back: true}, Request{}, installed},
		"to canary, false":        {Job{From: "default", To: "canary", Back: true}, Request{}, uninstalled("istiod")},
		"has begun":               {Job{To: "canary", Stage: Retire}, Request{Abort: true}, installed},
	} {
		_, m := find(t, sketch.Snapshot(t, "istio", c.change))
		job, err := c.job.Settle(m, c.request)
		sketch.Expect(t, fmt.Sprintf("%s to %s, %t %v", job.From, job.To, job.Back, err), want)
	}
}

func TestAFinishedCanaryKeepsItsWayBack(t *testing.T) {
	job := Job{From: "default", To: "canary", Version: "1.30.3", Stage: Move}
	s, secret := see(t, job, moved), apiobject.New(apiobject.CoreRef("Secret", "istio-system", "kept"))
	s.Predecessor = apiobject.New(apiobject.CoreRef("Secret", "istio-system", "sh.helm.release.v1.istiod.v1"))
	if err := job.Plan(job.Position(s), s)[0].First[0].Change(secret); err != nil {
		t.Fatal(err)
	}
	record, revision, by, err := ReadPredecessor(secret)
	if _, _, _, damaged := ReadPredecessor(&unstructured.Unstructured{}); err != nil || damaged == nil || revision != "default" || by != s.ID ||
		secret.GetOwnerReferences()[0].Name != "istiod-canary" {
		t.Fatal(secret, err)
	}

	back := BackTo(history.State{ID: "then", Version: "1.29.6", Releases: map[string]history.Revision{
		oldRelease: {Number: 1}, gatewayRelease: {Number: 1}, "istio-system/istio-base": {Number: 1},
	}}, "canary", revision)
	for _, c := range []struct {
		stage, want string
		change      sketch.Change
	}{
		{"", "Roll istio back & record edit Secret istio-system/sh.helm.release.v1.istiod.v1", uninstalled("istiod")},
		{Install, "stand aside amend-release & release deploys true", sketch.Without("Deployment istio-system/istiod")},
		{Move, "tags delete & tags amend-release & gateways deploys true map[] at 1", sketch.All()},
		{Retire, "istio-base is not as in its revision 1 & crds deploys", uninstalled("istiod-canary")},
	} {
		s = see(t, job, moved, c.change)
		s.Predecessor, back.Stage = record, c.stage
		if text := worded(t, back, s, false); strings.Contains(text, "blocker") {
			t.Error(text)
		} else {
			sketch.Expect(t, text, c.want)
		}
	}
}

func TestNothingIsLostOnTheWay(t *testing.T) {
	job := Job{From: "default", To: "canary", Version: "1.30.3", Stage: Move, Tags: []string{"prod"}}
	s := see(t, job, moved, uninstalled("istiod-canary"))
	sketch.Expect(t, string(job.Plan(job.Position(s), s)[0].Goal), `"prod" & "stage":"move"`)

	job = Job{From: "default", To: "canary", Version: "1.30.3", Owed: []string{gatewayRelease}}
	s = see(t, job, installed)
	s.Tags, s.Outdated = []string{"asked"}, map[string]bool{gatewayRelease: true}
	sketch.Expect(t, worded(t, job, s, false), "revisionTags:[asked default] & blocker setting-lost & had values for release ingress/ingress")

	s.History[gatewayRelease] = nil
	s.revise(gatewayRelease, "", history.Settings{"revision": "canary"})
	sketch.Expect(t, worded(t, job, s, true), "blocker revision-in-use & ingress/ingress came later")
	sketch.Expect(t, Unrecorded(s.Mesh, "default").Remedy, "--abort --revision default")
}
