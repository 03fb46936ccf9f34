package cleanup

import (
	"slices"
	"strings"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/meshctl/meshctl/model"
)

// patience is how long a deletion may take before it counts as stuck; the namespace controller itself waits as long.
const patience = 5 * time.Second

// Hold is a finalizer and the objects that it holds.
type Hold struct {
	Finalizer string
	Objects   []*model.Object
	// Controller is the workload that appears to own the finalizer, if one can be told.
	Controller *model.Ref
	Running    bool
	// Overdue is set once the deletion has lasted long enough for a controller to have acted.
	Overdue bool
	// Builtin is set for a finalizer that Kubernetes releases itself, once WaitsOn are gone.
	Builtin bool
	WaitsOn []*model.Object
}

// Stuck reports whether nothing is going to release the finalizer.
func (h Hold) Stuck() bool { return h.Overdue && !h.Running && !h.Builtin }

// Holds groups the objects by their finalizers.
func Holds(inv *Inventory, objects []*model.Object) []Hold {
	var holds []Hold
	for _, o := range objects {
		for _, finalizer := range o.Finalizers {
			i := slices.IndexFunc(holds, func(h Hold) bool { return h.Finalizer == finalizer })
			if i < 0 {
				i = len(holds)
				holds = append(holds, Hold{Finalizer: finalizer})
			}
			waitsOn, builtin := inv.builtinWait(o, finalizer)
			h := &holds[i]
			h.Objects = append(h.Objects, o)
			h.WaitsOn = append(h.WaitsOn, waitsOn...)
			h.Builtin = builtin
			h.Overdue = h.Overdue || inv.overdue(o)
		}
	}
	for i := range holds {
		if h := &holds[i]; !h.Builtin {
			h.Controller, h.Running = inv.controllerOf(h.Finalizer, h.Objects)
		}
	}
	return holds
}

// overdue also counts an object that its namespace's deletion has not reached yet, because another cause comes first.
func (inv *Inventory) overdue(o *model.Object) bool {
	if o.Terminating() {
		return inv.Time.Sub(o.Deleted) >= patience
	}
	if ns := inv.Namespace(o.Namespace); ns != nil && ns.Terminating() {
		return inv.Time.Sub(ns.Deleted) >= 2*patience
	}
	return o.Namespace != "" && inv.Absent(model.Key{Type: model.TypeNamespace, Name: o.Namespace})
}

// builtinWait says what one of Kubernetes' own finalizers is waiting for.
func (inv *Inventory) builtinWait(o *model.Object, finalizer string) (waitsOn []*model.Object, builtin bool) {
	switch finalizer {
	case "foregroundDeletion":
		return inv.Dependents(o), true
	case "customresourcecleanup.apiextensions.k8s.io":
		if o.CRD != nil {
			return inv.OfType(o.CRD.Type), true
		}
	case "kubernetes.io/pvc-protection":
		return slices.DeleteFunc(slices.Clone(inv.In(o.Namespace)), func(pod *model.Object) bool {
			return pod.Pod == nil || !slices.Contains(pod.Pod.Claims, o.Name)
		}), true
	case "orphan", "kubernetes.io/pv-protection", "batch.kubernetes.io/job-tracking":
		return nil, true
	}
	return nil, false
}

// controllerOf guesses which workload releases a finalizer. One in a terminating namespace does not count as running.
func (inv *Inventory) controllerOf(finalizer string, held []*model.Object) (controller *model.Ref, running bool) {
	accounts := inv.accountsThatWrite(held)
	words := distinctiveWords(finalizer)
	var shippers []*model.Release
	for _, o := range held {
		if crd := inv.Definition(o.Type()); crd != nil {
			shippers = append(shippers, inv.Shippers(crd.Key())...)
		}
	}
	for _, o := range inv.OfType(model.TypeDeployment, model.TypeStatefulSet, model.TypeDaemonSet) {
		account := model.Key{
			Type: model.TypeServiceAccount, Namespace: o.Namespace, Name: o.Workload.Template.Pod.ServiceAccount,
		}
		named := slices.ContainsFunc(strings.Split(o.Name, "-"), func(word string) bool {
			return slices.Contains(words, word)
		}) &&
			slices.ContainsFunc([]string{"operator", "controller", "manager"}, func(role string) bool {
				return strings.Contains(o.Name, role)
			})
		if !accounts[account] && !named && !slices.Contains(shippers, inv.ReleaseOf(o)) {
			continue
		}
		if inv.runs(o) {
			return &o.Ref, true
		}
		controller = &o.Ref
	}
	return controller, false
}

func (inv *Inventory) runs(workload *model.Object) bool {
	ns := inv.Namespace(workload.Namespace)
	return ns != nil && !ns.Terminating() && inv.Serving(workload.Key())
}

// accountsThatWrite returns the service accounts with a rule that names the group of a held custom resource.
// Wildcard rights and rights on built-in kinds are too common to be evidence.
func (inv *Inventory) accountsThatWrite(held []*model.Object) map[model.Key]bool {
	resources := map[model.Resource]bool{}
	for _, o := range held {
		if inv.Definition(o.Type()) != nil {
			resources[inv.Resources[o.Type()]] = true
		}
	}
	grants := func(rule rbacv1.PolicyRule) bool {
		writes := slices.ContainsFunc(rule.Verbs, func(verb string) bool {
			return verb == "*" || verb == "update" || verb == "patch"
		})
		for resource := range resources {
			if writes && slices.Contains(rule.APIGroups, resource.Type.Group()) &&
				(slices.Contains(rule.Resources, "*") || slices.Contains(rule.Resources, resource.Plural)) {
				return true
			}
		}
		return false
	}
	accounts := map[model.Key]bool{}
	for _, binding := range inv.OfType(model.TypeRoleBinding, model.TypeClusterRoleBinding) {
		role := inv.Get(binding.Binding.Role)
		// Aggregated roles such as "edit" gather every CRD's rights, and say nothing about their holder.
		if role == nil || role.Role == nil || role.Labels["kubernetes.io/bootstrapping"] != "" {
			continue
		}
		if slices.ContainsFunc(role.Role.Rules, grants) {
			for _, account := range binding.Binding.Accounts {
				accounts[account] = true
			}
		}
	}
	return accounts
}

func distinctiveWords(finalizer string) []string {
	common := []string{
		"io", "com", "org", "net", "dev", "sh", "k8s", "x", "kubernetes", "finalizer", "finalizers", "cleanup",
		"protection",
		"resources", "service", "apps", "operator", "controller", "manager",
	}
	words := strings.FieldsFunc(finalizer, func(r rune) bool { return r == '.' || r == '/' || r == '-' })
	return slices.DeleteFunc(words, func(word string) bool { return slices.Contains(common, word) })
}
