package canary

import (
	"errors"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/jobs"
	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/internal/rules/quirks"
	"github.com/meshctl/meshctl/model"
)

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
func SetLabels(next map[string]string) jobs.Change {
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
) jobs.Change {
	source, target := j.Ends()
	return func(o *unstructured.Unstructured) error {
		if o.GetLabels()[rules.Label] != source {
			return nil
		}
		o.SetLabels(labels.Merge(o.GetLabels(), labels.Set{rules.Label: target}))
		if o.GetKind() == "Service" && selector == nil {
			return errors.New("revision " + target + " has no Service " + service(target))
		} else if o.GetKind() == "Service" {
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

// injectors returns a control plane's own configurations, if they are on or else if they are off.
func injectors(plane *cleanup.Part, rules *model.Revisions, on bool) []*model.Object {
	if plane == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(plane.Objects), func(o *model.Object) bool {
		return o.Type() != model.TypeMutatingWebhooks || o.Labels[rules.TagLabel] != "" ||
			on != slices.ContainsFunc(o.Webhooks, func(w model.Webhook) bool {
				return w.ObjectSelector == nil || w.ObjectSelector.MatchLabels[quirks.DeactivatedLabel] == ""
			})
	})
}
