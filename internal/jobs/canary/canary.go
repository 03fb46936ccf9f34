// Package canary holds the rules for moving a mesh from one revision of its control plane to another.
// It takes values and returns values.
package canary

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/internal/rules/quirks"
	"github.com/meshctl/meshctl/model"
)

// The stages of a canary upgrade.
const (
	Install = "install"
	Move    = "move"
	Retire  = "retire"
)

// Job is a canary upgrade, as its run record holds it.
type Job struct {
	From    string `json:"from"`
	To      string `json:"to"`
	Version string `json:"version"`
	// Labels holds the opt-in labels that each namespace had before it was moved by itself.
	Labels map[string]map[string]string `json:"labels,omitempty"`
	// Inherited is the revision of the old release whose values the new one began with.
	Inherited int `json:"inherited,omitempty"`
	// Stage is the last that was begun, and Back is set by an abort.
	Stage string `json:"stage"`
	Back  bool   `json:"back,omitempty"`
}

// RevisionFor names a revision after a version.
func RevisionFor(version string) string {
	return strings.ToLower(strings.NewReplacer(".", "-", "+", "-", "_", "-").Replace(strings.TrimPrefix(version, "v")))
}

// Ends returns the revision that workloads leave, and the one that they go to.
func (j Job) Ends() (source, target string) {
	if j.Back {
		return j.To, j.From
	}
	return j.From, j.To
}

// LeftBehind blocks on the values that have changed in the old release, and differ in the new one.
func (j Job) LeftBehind(profile *model.Profile, old *model.Release, changed, differing []string) model.Findings {
	lost := slices.DeleteFunc(slices.Clone(changed), func(path string) bool {
		return !slices.Contains(differing, path) || path == profile.Revisions.Value || path == profile.Revisions.TagsValue
	})
	if len(lost) == 0 {
		return nil
	}
	return model.Findings{model.Finding{
		Code: model.SettingLost, Severity: model.Blocker, Object: old.Records[len(old.Records)-1].Ref,
		Message: fmt.Sprintf("Since the canary began, release %s has been given values that revision %s lacks: %s. "+
			"They stop applying to the pods that move.", old.Path(), j.To, prose.Some(lost, 10)),
	}.Advised("Give them to the new revision's release too, with helm upgrade --reuse-values.").
		Offering(model.Allow(model.SettingLost, "go on without them"))}
}

// Plane returns a revision's control plane, or nil.
func Plane(m *cleanup.Mesh, revision string) *cleanup.Part {
	for _, p := range m.ControlPlanes() {
		if p.Revision == revision {
			return p
		}
	}
	return nil
}

// Tags returns the objects that stand for the tags of a revision.
func Tags(inv *cleanup.Inventory, rules *model.Revisions, revision string) []*model.Object {
	return slices.DeleteFunc(inv.OfType(model.TypeMutatingWebhooks, model.TypeService), func(o *model.Object) bool {
		return o.Labels[rules.TagLabel] == "" || o.Labels[rules.Label] != revision
	})
}

// Relabel returns the opt-in labels that a namespace must have now, with "" for those to remove, or nil.
// only are the namespaces that move by themselves, if any do.
func (j Job) Relabel(m *cleanup.Mesh, ns *model.Object, only []string) map[string]string {
	label, standard := m.Profile.Revisions.Label, m.Profile.Revisions.Default
	source, target := j.Ends()
	next, original := map[string]string{}, j.Labels[ns.Name]
	for key := range OptIns(m, ns) {
		next[key] = ""
	}
	switch {
	case len(only) > 0 && (!slices.Contains(only, ns.Name) || len(next) == 0):
		return nil
	case len(only) > 0:
		next[label] = target
	case original != nil && ns.Labels[label] == j.To && (j.Back || original[label] != j.From || j.From == standard):
		// Its tag, or the default, leads to the right revision now.
		maps.Copy(next, original)
	case ns.Labels[label] == source && source != standard:
		return map[string]string{label: target}
	default:
		return nil
	}
	return next
}

// OptIns returns the labels by which a namespace asks for sidecars.
func OptIns(m *cleanup.Mesh, ns *model.Object) map[string]string {
	keys, _ := cleanup.MarksOn(m.Profile.Injection.OptIn, ns)
	optIns := map[string]string{}
	for _, key := range keys {
		optIns[key] = ns.Labels[key]
	}
	return optIns
}

// SetLabels returns what changes the labels of an object or, for a workload, of its template. "" removes one.
func SetLabels(next map[string]string) func(*unstructured.Unstructured) error {
	return func(o *unstructured.Unstructured) (err error) {
		for key, value := range next {
			path := append(apiobject.MarksPath(apiobject.RefOf(o).Type()), "labels", key)
			if unstructured.RemoveNestedField(o.Object, path...); value != "" {
				err = errors.Join(err, unstructured.SetNestedField(o.Object, value, path...))
			}
		}
		return err
	}
}

// Retarget returns what points a tag or a validator at another revision. service names a revision's Service, and
// selector picks the target's pods.
func (j Job) Retarget(
	rules *model.Revisions, service func(revision string) string, selector map[string]string,
) func(*unstructured.Unstructured) error {
	source, target := j.Ends()
	return func(o *unstructured.Unstructured) error {
		if o.GetLabels()[rules.Label] != source {
			return nil
		}
		o.SetLabels(labels.Merge(o.GetLabels(), labels.Set{rules.Label: target}))
		if o.GetKind() == "Service" {
			return unstructured.SetNestedStringMap(o.Object, selector, "spec", "selector")
		}
		return eachWebhook(o, func(entry map[string]any) error {
			if name, _, _ := unstructured.NestedString(entry, "clientConfig", "service",
				"name"); name != service(source) {
				return nil
			}
			return unstructured.SetNestedField(entry, service(target), "clientConfig", "service", "name")
		})
	}
}

// Deactivate turns off the injector of a control plane without a revision, whose pods a tag now serves.
func Deactivate(o *unstructured.Unstructured) error {
	if apiobject.RefOf(o).Type() != model.TypeMutatingWebhooks {
		return nil
	}
	return eachWebhook(o, func(entry map[string]any) error {
		if entry["objectSelector"] == nil {
			delete(entry, "objectSelector")
		}
		return unstructured.SetNestedField(entry, "never-match", "objectSelector", "matchLabels",
			quirks.DeactivatedLabel)
	})
}

func eachWebhook(o *unstructured.Unstructured, edit func(map[string]any) error) (err error) {
	entries, _ := o.Object["webhooks"].([]any)
	for _, item := range entries {
		if entry, isMap := item.(map[string]any); isMap {
			err = errors.Join(err, edit(entry))
		}
	}
	return err
}

// Stale returns the test for a pod whose sidecar is of the revision that is being left.
func (j Job) Stale(inv *cleanup.Inventory, m *cleanup.Mesh, only []string) func(*model.Object) bool {
	source, _ := j.Ends()
	return func(pod *model.Object) bool {
		if _, meshed := m.Proxy(pod); !meshed || m.InjectedBy(pod) != source || len(only) > 0 &&
			!slices.Contains(only, pod.Namespace) {
			return false
		}
		// A gateway's release moves it, with all the rest.
		part := m.PartOf(inv, pod)
		return part == nil || part.Role() == model.RoleGateway && len(only) == 0
	}
}

// NamesSource reports whether a template must be given the target revision, since its new pods would not get there.
func (j Job) NamesSource(inv *cleanup.Inventory, m *cleanup.Mesh, o *model.Object) bool {
	source, _ := j.Ends()
	if o.Workload == nil || m.PartOf(inv, o) != nil || len(o.Owners) > 0 {
		return false
	}
	rules, template := m.Profile.Revisions, o.Workload.Template
	injector, injected := m.InjectorOf(inv, template)
	return template.Labels[rules.Label] == source && source != rules.Default ||
		injected && m.PlaneBehind(inv, injector) == Plane(m, source)
}

// WhyUnrollable says why a restart would not bring a workload to the other revision, and what to do instead.
func (j Job) WhyUnrollable(inv *cleanup.Inventory, m *cleanup.Mesh, w *cleanup.Workload) (string, model.Advice) {
	why, advice := w.WhyUnrollable(m, false)
	if part := m.PartOf(inv, w.Pods[0]); why != "" && (part == nil || w.Object.Workload == nil ||
		w.Object.Workload.Frozen != "") {
		return why, advice
	}
	source, _ := j.Ends()
	label, template := m.Profile.Revisions.Label, w.Object.Workload.Template
	switch pin := m.Pin(inv, w.Pods[0]); {
	case pin != "":
		return m.Profile.Injection.PinAnnotation + " holds its proxy at " + pin, model.Advice{
			Text: "Remove the pin, or restart it yourself.",
		}
	case template.Labels[label] == source && source != m.Profile.Revisions.Default &&
		slices.Contains(w.Object.Workload.SelectorKeys, label):
		return "its selector names the revision", model.Advice{Text: "Recreate it with another selector."}
	case !m.WantsSidecar(inv, template):
		return "it no longer opts in, so a restart would take it out of the mesh", model.Advice{
			Text: "Opt it in again, or restart it yourself.",
		}
	}
	return "", model.Advice{}
}
