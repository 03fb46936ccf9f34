package rotate

import (
	"cmp"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/identity"
	"github.com/meshctl/meshctl/internal/jobs"
	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

type objects map[string]*unstructured.Unstructured

// world is a cluster in memory, with an engine and controllers that do what a phase says. Its judge knows only x509.
type world struct {
	authorities
	t       *testing.T
	profile *model.Profile
	home    string
	scene   *model.Snapshot
	base    []*model.Object
	// whole holds objects by "Kind/name", and revisions the Helm release's share of them at each write.
	whole     objects
	revisions []objects
	record    Recorded
	// proxies holds what each pod was given when it started.
	proxies map[*model.Object]identity.Pair
	breach  string
	// writes, unless negative, is how many more succeed before the run is killed.
	writes int
}

func newWorld(t *testing.T, a authorities, mesh string, changes ...sketch.Change) *world {
	w := &world{authorities: a, t: t, profile: sketch.Profile(t, mesh), whole: objects{}, proxies: map[*model.Object]identity.Pair{}, writes: -1}
	w.home = w.profile.ControlPlane().Namespace
	absent := map[string]model.Pattern{"linkerd": "Pod shop/bare|Secret linkerd/linkerd-identity-issuer|ConfigMap */linkerd-identity-*",
		"istio": "Secret istio-system/cacerts|Secret istio-system/istio-ca-secret"}[mesh]
	w.scene = sketch.Snapshot(t, mesh, append(changes, sketch.Without(absent))...)
	w.base = slices.Clone(w.scene.Objects())
	if mesh == "istio" {
		for _, suffix := range []string{"", "-canary"} {
			w.put("{apiVersion: v1, kind: ConfigMap, metadata: {namespace: istio-system, name: istio" + suffix + "}, data: {mesh: 'a: b'}}")
			w.put("{apiVersion: apps/v1, kind: Deployment, metadata: {namespace: istio-system, name: istiod" + suffix +
				"}, spec: {template: {spec: {containers: [{name: c}]}}}}")
		}
	}
	return w
}

func (w *world) put(manifest string) { w.store(sketch.Manifest(w.t, manifest)) }

func (w *world) hold(kind, namespace, name string, entries ...string) *unstructured.Unstructured {
	o := holder(w.t, apiobject.CoreRef(kind, namespace, name), entries...)
	w.store(o)
	return o
}

func (w *world) store(o *unstructured.Unstructured) {
	w.now = w.now.Add(time.Second)
	o.SetUID(types.UID(o.GetKind() + "/" + o.GetName()))
	o.SetManagedFields([]metav1.ManagedFieldsEntry{{Time: new(metav1.NewTime(w.now))}})
	w.whole[string(o.GetUID())] = o
}

func (w *world) text(object, key string) string { return string(apiobject.Data(w.whole[object])[key]) }

// start gives the world its first revision, and its pods their identity.
func (w *world) start() *world {
	w.manageTrust()
	w.revise()
	s := w.look(Request{})
	for _, pod := range s.Inv.OfType(model.TypePod) {
		if _, meshed := s.Mesh.Proxy(pod); meshed {
			w.restart(pod)
		}
	}
	w.breach = ""
	return w
}

func (w *world) revise() {
	owned := objects{}
	for name, o := range w.whole {
		if o.GetNamespace() == w.home && ownerOf(o) == "" && (strings.Contains(name, "/linkerd-") || strings.Contains(name, "/istio")) &&
			name != "Secret/istio-ca-secret" {
			owned[name] = o.DeepCopy()
		}
	}
	w.revisions = append(w.revisions, owned)
}

func (w *world) rollBack(revision int) {
	for _, o := range w.revisions[revision] {
		w.store(o.DeepCopy())
	}
}

// identity is what a pod that starts now gets.
func (w *world) identity() identity.Pair {
	secret := cmp.Or(w.whole["Secret/linkerd-identity-issuer"], w.whole["Secret/cacerts"], w.whole["Secret/istio-ca-secret"])
	data := apiobject.Data(secret)
	pair := identity.Pair{
		Anchor: w.text("ConfigMap/linkerd-identity-trust-roots", "ca-bundle.crt"),
		Issuer: string(data["crt.pem"]) + string(data["tls.crt"]) + string(data["ca-cert.pem"]),
	}
	if w.profile.Name == "istio" {
		pair.Anchor = cmp.Or(string(data["root-cert.pem"]), string(data["ca.crt"]), pair.Issuer)
		if mesh := w.text("ConfigMap/istio", "mesh"); strings.Contains(mesh, "PROXY_CONFIG_XDS_AGENT") {
			pair.Anchor += "\n" + strings.NewReplacer("\n    ", "\n").Replace(mesh)
		} else {
			pair.Anchor = identity.Encode(identity.Parse(pair.Anchor)[0])
		}
	}
	return pair
}

func (w *world) restart(pod *model.Object) {
	w.now = w.now.Add(time.Second)
	pod.Created, w.proxies[pod] = w.now, w.identity()
	for i := range pod.Pod.Containers {
		if w.profile.Name == "linkerd" {
			pod.Pod.Containers[i].Anchors = w.proxies[pod].Anchor
		}
	}
	w.breach = cmp.Or(w.breach, w.distrust())
}

func (w *world) distrust() string {
	issuers, bundles := map[string]bool{w.identity().Issuer: true}, map[string]*model.Object{}
	for pod, held := range w.proxies {
		issuers[held.Issuer], bundles[held.Anchor] = true, pod
	}
	for bundle, pod := range bundles {
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM([]byte(bundle))
		for issuer := range issuers {
			if _, err := identity.Parse(issuer)[0].Verify(x509.VerifyOptions{Roots: roots, CurrentTime: w.now}); err != nil {
				return fmt.Sprint(pod, " distrusts ", Describe(issuer))
			}
		}
	}
	return ""
}

func (w *world) look(r Request) Snapshot {
	all := slices.Clone(w.base)
	for _, o := range w.whole {
		if ref := apiobject.RefOf(o); !slices.ContainsFunc(w.base, func(known *model.Object) bool { return known.Ref == ref }) {
			issuer, _, _ := unstructured.NestedString(o.Object, "spec", "issuerRef", "name")
			all = append(all, &model.Object{
				Ref: ref, UID: string(o.GetUID()), Labels: o.GetLabels(), Annotations: o.GetAnnotations(),
				Written: o.GetManagedFields()[0].Time.Time, Fields: map[string]string{"spec.issuerRef.name": issuer},
			})
		}
	}
	fresh := &model.Snapshot{Time: w.now, Resources: w.scene.Resources, APIVersions: w.scene.APIVersions, Releases: w.scene.Releases}
	fresh.Index(all)
	inv := cleanup.NewInventory(fresh)
	read := func(ref model.Ref) *unstructured.Unstructured { return w.whole[ref.Kind+"/"+ref.Name].DeepCopy() }
	s := ReadIdentity(inv, cleanup.FindMesh(inv, w.profile), w.home, read)
	if err := s.Read(read); err != nil {
		w.t.Fatal(err)
	}
	if s.Request = r; w.record.Stage != "" {
		s.Record = apiobject.CoreRef("ConfigMap", "default", "record")
	}
	return s
}

var errKilled = errors.New("killed")

// run is the engine's loop. It returns "done", "paused", or what stopped it.
func (w *world) run(r Request) string {
	for range 20 {
		s := w.look(r)
		job, err := s.Find(w.record)
		switch {
		case err != nil:
		case job.Begun():
			job, err = s.Resume(job)
		case r.Abort:
			return "done"
		default:
			job, _, err = s.Begin()
		}
		if obstacle, is := errors.AsType[jobs.Obstacle](err); is {
			return sketch.Worded(model.Findings{obstacle.Finding})
		} else if err != nil {
			return err.Error()
		}
		switch look := jobs.At(job, s); {
		case look.Position.Diverged != nil:
			return sketch.Worded(model.Findings{*look.Position.Diverged})
		case look.Position.Pauses(r.Until, true):
			return "paused"
		case look.Guards().Has(model.Blocker):
			return sketch.Worded(look.Guards())
		case look.Position.Reached():
			w.record = Recorded{}
			return "done"
		case len(look.Position.Awaited) > 0:
			return "awaits " + look.Position.Awaited[0]
		default:
			if err := w.carryOut(look, &r); err != nil {
				return err.Error()
			}
		}
	}
	return "it never ends"
}

func (w *world) carryOut(look jobs.Look, r *Request) error {
	for _, phase := range look.Plan() {
		steps := w.stepsOf(phase)
		if phase.Optional && !slices.ContainsFunc(steps, w.changes) {
			continue
		}
		if phase.Findings.Has(model.Blocker) {
			return errors.New(sketch.Worded(phase.Findings))
		} else if strings.Contains(string(phase.Goal), "PRIVATE") {
			w.t.Fatal("a key would enter the run record")
		}
		w.record = Recorded{Stage: look.Position.Stage, Phase: phase.Name}
		if err := json.Unmarshal(phase.Goal, &w.record.Job); err != nil {
			return err
		}
		changed := slices.ContainsFunc(steps, w.changes)
		for _, step := range steps {
			if w.writes--; w.writes == -1 {
				return errKilled
			} else if err := w.perform(step, r); err != nil {
				return err
			}
		}
		if changed {
			w.revise()
		}
		return nil
	}
	return errors.New("no phase has anything to do")
}

func (w *world) stepsOf(phase jobs.Phase) (steps []jobs.Step) {
	for _, step := range phase.First {
		if a := step.Amendment; a == nil {
			steps = append(steps, step)
		} else if steps = append(steps, jobs.Edit("", a.Change, a.Live...)...); a.Values != nil && a.Values(map[string]any{}) != nil {
			w.t.Fatal("the values cannot be set")
		}
	}
	for _, r := range slices.Concat(phase.Restarts...) {
		steps = append(steps, jobs.Step{Step: plan.Step{Action: plan.Roll, Object: r.Ref, UID: r.Object.UID, Targets: model.Targets(r.Pods)}, Change: r.Change})
	}
	return append(steps, phase.Last...)
}

// edited returns the object after a step, or nil if that changes nothing.
func (w *world) edited(step jobs.Step) *unstructured.Unstructured {
	live := w.whole[step.Object.Kind+"/"+step.Object.Name]
	if step.Change == nil || live == nil && step.UID != "" {
		return nil
	}
	o := cmp.Or(live.DeepCopy(), apiobject.New(step.Object))
	if err := step.Change(o); err != nil {
		w.t.Fatal(err)
	} else if fmt.Sprint(o) == fmt.Sprint(live) {
		return nil
	}
	return o
}

func (w *world) changes(step jobs.Step) bool {
	return step.Action == plan.Reissue || w.edited(step) != nil
}

func (w *world) perform(step jobs.Step, r *Request) error {
	if o := w.edited(step); o != nil {
		w.store(o)
	}
	switch name := step.Object.Kind + "/" + step.Object.Name; step.Action {
	case plan.Delete, plan.KeepState:
		if delete(w.whole, name); step.Data != nil {
			o := apiobject.New(step.Object)
			maps.DeleteFunc(step.Data, func(_ string, content []byte) bool { return content == nil })
			w.store(o)
			return apiobject.SetData(o, step.Data)
		}
	case plan.SaveRequest:
		r.CSRText = string(step.Data[r.CSRFile])
	case plan.Reissue:
		w.issue(step.Object.Name)
	case plan.Roll:
		for pod := range w.proxies {
			if slices.Contains(step.Targets, pod.Target()) {
				w.restart(pod)
			}
		}
	}
	w.manageTrust()
	for _, target := range step.Targets {
		published := holder(w.t, apiobject.CoreRef("ConfigMap", "", "copy"), "roots", w.identity().Anchor)
		if step.Holds != nil && !step.Holds(cmp.Or(w.whole[target.Kind+"/"+target.Name], published)) {
			return fmt.Errorf("%s never holds for %s", step.Action, target.Ref)
		}
	}
	w.breach = cmp.Or(w.breach, w.distrust())
	return nil
}

// issue does cert-manager's work for the root, or for the issuer below it.
func (w *world) issue(name string) {
	pair, err := identity.NewAnchor("renewed", w.now)
	if pair.Issuer, pair.IssuerKey = pair.Anchor, pair.AnchorKey; name != "root" {
		pair.Anchor, pair.AnchorKey = w.text("Secret/root", "tls.crt"), w.text("Secret/root", "tls.key")
		err = pair.Delegate(identity.Named("reissued", 1000*time.Hour), w.now)
	}
	if err != nil {
		w.t.Fatal(err)
	}
	w.hold("Secret", w.home, name, "tls.crt", pair.Issuer, "tls.key", pair.IssuerKey, "ca.crt", pair.Anchor).
		SetAnnotations(map[string]string{"cert-manager.io/certificate-name": name})
}

// withCertManager has it write the issuer, and the root too unless that is the user's own.
func (w *world) withCertManager(issuer string, ownRoot bool) *world {
	const in = "{apiVersion: cert-manager.io/v1, kind: %s, metadata: {namespace: %s, name: %s}, spec: {%s}}"
	w.put(fmt.Sprintf(in, "Issuer", w.home, "ca", "ca: {secretName: root}"))
	w.put(fmt.Sprintf(in, "Certificate", w.home, issuer, "issuerRef: {name: ca}"))
	if w.hold("Secret", w.home, "root", "tls.crt", w.old.Anchor, "tls.key", w.old.AnchorKey); !ownRoot {
		w.put(fmt.Sprintf(in, "Certificate", w.home, "root", "issuerRef: {name: self}"))
		w.issue("root")
	}
	w.issue(issuer)
	return w
}

func (w *world) withBundle(sources string) *world {
	w.hold("Secret", w.home, "previous", "tls.crt", w.text("Secret/root", "tls.crt"), "tls.key", w.text("Secret/root", "tls.key"))
	w.put("{apiVersion: trust.cert-manager.io/v1alpha1, kind: Bundle, metadata: {name: roots}, spec: {sources: [" + sources + "]}}")
	return w
}

// manageTrust does trust-manager's work.
func (w *world) manageTrust() {
	bundle := w.whole["Bundle/roots"]
	if bundle == nil {
		return
	}
	var anchors []*x509.Certificate
	sources, _, _ := unstructured.NestedSlice(bundle.Object, "spec", "sources")
	for _, source := range sources {
		fields, _ := source.(map[string]any)
		secret, _, _ := unstructured.NestedString(fields, "secret", "name")
		anchors = append(anchors, identity.Without(identity.Parse(fmt.Sprint(cmp.Or[any](fields["inLine"], w.text("Secret/"+secret, "tls.crt")))), anchors)...)
	}
	w.hold("ConfigMap", w.home, "linkerd-identity-trust-roots", "ca-bundle.crt", identity.Encode(anchors...)).
		SetLabels(map[string]string{"trust.cert-manager.io/bundle": "roots"})
}

func (w *world) withLinkerdsOwn() *world {
	w.hold("ConfigMap", w.home, "linkerd-identity-trust-roots", "ca-bundle.crt", w.old.Anchor)
	w.hold("Secret", w.home, "linkerd-identity-issuer", "crt.pem", w.old.Issuer, "key.pem", w.old.IssuerKey)
	return w
}
