package cleanup

import (
	"slices"
	"strings"

	"github.com/meshctl/meshctl/model"
)

// keepTraces lists as kept what stays although the departing software made it, or may have.
func (r *Removal) keepTraces() {
	if r.Scope.WholeMesh() {
		for _, o := range r.inv.Objects() {
			if !r.goes[o] && r.Scope.Mesh.Present() && r.Scope.Profile().Related.Any(o) {
				r.reportKept(o, "it refers to "+r.Scope.Profile().Title+", and may be yours")
			}
		}
	}
	for _, p := range r.Scope.Parts {
		if p.Release == nil || r.Scope.Mesh != nil && !r.Scope.oneRelease {
			continue
		}
		for _, o := range r.inv.Traces(p.Release, p.Objects) {
			if !r.goes[o] && !r.Choices.Ignore.Any(o) {
				r.reportKept(o, "the release leaves it behind")
			}
		}
	}
}

// Traces returns what a release's hooks and controllers seem to have made, and its claims: objects in no manifest that
// bear its name, that its workloads mount, or that lie in a namespace where nothing else runs.
// own are the release's objects, if it has any left.
func (inv *Inventory) Traces(release *model.Release, own []*model.Object) []*model.Object {
	mounted, alone := map[model.Key]bool{}, !systemNamespace(release.Namespace)
	for _, o := range inv.In(release.Namespace) {
		root := inv.Root(o)
		if !slices.Contains(own, root) {
			other := inv.ReleaseOf(root)
			alone = alone && (other == release || other == nil && (!o.Type().RunsPods() || inv.garbage(root)))
		} else if o.Pod != nil {
			for _, name := range o.Pod.Secrets {
				mounted[model.Key{Type: model.TypeSecret, Namespace: o.Namespace, Name: name}] = true
			}
			for _, name := range o.Pod.Claims {
				mounted[model.Key{Type: model.TypeClaim, Namespace: o.Namespace, Name: name}] = true
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(inv.Objects()), func(o *model.Object) bool {
		labelled := o.Labels["release"] == release.Name || o.Labels["app.kubernetes.io/instance"] == release.Name
		named := strings.Contains("-"+o.Name+"-", "-"+release.Name+"-")
		linked := o.Namespace == "" && labelled ||
			o.Namespace == release.Namespace && (alone || labelled || named || mounted[o.Key()])
		return !linked || o.Type() == model.TypeNamespace || !inv.unattached(o) ||
			len(inv.Parents(o))+len(o.Owners) > 0 ||
			inv.madeByPlatform(o) || o.Type() == model.TypeEndpoints
	})
}
