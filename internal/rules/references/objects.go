package references

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/meshctl/meshctl/internal/rules/facts"
	"github.com/meshctl/meshctl/model"
)

// typesOf returns what a reference may mean.
func (r *resolver) typesOf(ref reference) []model.Type {
	kind, groups := ref.Text("kind"), ref.Texts("group")
	if at := slices.IndexFunc(ref.rule.Of, func(t model.Type) bool { return t.Kind() == kind }); kind == "" ||
		ref.rule.Always || len(groups) == 0 && at >= 0 {
		return ref.rule.Of
	} else if len(groups) > 0 {
		return []model.Type{model.TypeOf(strings.TrimPrefix(groups[0], "core"), kind)}
	}
	return slices.DeleteFunc([]model.Type{model.Type(kind), model.TypeOf(ref.from.Type().Group(), kind)},
		func(t model.Type) bool { return r.Resources[t].Type == "" })
}

func (r *resolver) object(ref reference) (names, lacks string) {
	namespace, name, qualified := strings.Cut(ref.name, "/")
	if !qualified || namespace == "." {
		// A namespace's own labels mean what lies in it.
		namespace, name = cmp.Or(ref.namespace, ref.from.Namespace, ref.from.Name), cmp.Or(name, ref.name)
	}
	for _, t := range r.typesOf(ref) {
		key := model.Key{Type: t, Namespace: namespace, Name: name}
		if resource, served := r.Resources[t]; served && !resource.Namespaced {
			key.Namespace = ""
		}
		if target := r.Get(key); target != nil {
			return key.String(), r.lacksPart(ref, target)
		} else if name == "" || !r.Absent(key) {
			return "", ""
		}
		names, lacks = cmp.Or(names, key.String()), "that does not exist"
	}
	return names, lacks
}

// lacksPart judges the port or the listener that a reference picks of its target.
func (r *resolver) lacksPart(ref reference, target *model.Object) string {
	listeners := r.root(target).Texts("spec.listeners.name")
	if section := ref.Text("sectionName"); section != "" && len(listeners) > 0 && !slices.Contains(listeners, section) {
		return "that has no listener " + section
	}
	return lacksPort(target, ref.Text("port"))
}

func lacksPort(target *model.Object, port string) string {
	if target.Service == nil || target.Service.External || len(target.Service.Ports) == 0 || port == "" ||
		port == "0" || slices.ContainsFunc(target.Service.Ports, func(p model.ServicePort) bool {
		return strconv.Itoa(int(p.Port)) == port
	}) {
		return ""
	}
	return "that has no port " + port
}

// carriers returns the pods of a namespace or, for "", of all, with the templates of workloads that may have none now.
func (r *resolver) carriers(namespace string) []*model.Object {
	if _, known := r.pods[namespace]; !known {
		objects := r.In(namespace)
		if r.pods[namespace] = nil; namespace == "" {
			objects = r.Objects()
		}
		for _, o := range objects {
			if o.Workload != nil {
				o = &model.Object{Ref: o.Ref, Labels: o.Workload.Template.Labels, Pod: o.Workload.Template.Pod}
			}
			if o.Pod != nil {
				r.pods[namespace] = append(r.pods[namespace], o)
			}
		}
	}
	return r.pods[namespace]
}

func (r *resolver) matching(namespace string, selector labels.Selector) (pods []*model.Object) {
	for _, pod := range r.carriers(namespace) {
		if selector.Matches(labels.Set(pod.Labels)) {
			pods = append(pods, pod)
		}
	}
	return pods
}

// selectorIn reads a label selector, or a plain set of labels. What is neither selects everything.
func selectorIn(f facts.Field) labels.Selector {
	var plain labels.Set
	var full metav1.LabelSelector
	if f.Into(&plain) == nil {
		return labels.SelectorFromSet(plain)
	} else if f.Into(&full) == nil {
		if selector, err := metav1.LabelSelectorAsSelector(&full); err == nil {
			return selector
		}
	}
	return labels.Everything()
}

func (r *resolver) isHome(namespace string) bool {
	return slices.ContainsFunc(r.Planes, func(p Plane) bool { return p.Namespace == namespace })
}

// hasMachines reports whether a namespace or, for "", any has virtual machines, which have labels as pods do.
func (r *resolver) hasMachines(namespace string) bool {
	return slices.ContainsFunc(r.OfType(typeWorkloadEntry), func(o *model.Object) bool {
		return namespace == "" || o.Namespace == namespace
	})
}

func (r *resolver) selected(ref reference) (names, lacks string) {
	selector, namespace := selectorIn(ref.Field), ref.from.Namespace
	if ref.rule.Anywhere || r.isHome(namespace) {
		namespace = ""
	}
	if _, unread := r.Unread(model.TypePod, namespace); unread || selector.Empty() ||
		r.hasMachines(namespace) && !ref.rule.Anywhere || len(r.matching(namespace, selector)) > 0 {
		return "", ""
	}
	return "the labels " + selector.String(), "no pod has them"
}
