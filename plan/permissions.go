package plan

import (
	"strings"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/model"
)

// Permissions lists the rights that carrying out the plan needs, beyond those that making it did.
func (p *Plan) Permissions(inv *cleanup.Inventory, lockNamespace string) []checks.Permission {
	if !p.Writes() {
		return nil
	}
	var needed []checks.Permission
	type right struct {
		verb string
		of   model.Key
	}
	index := map[right]int{}
	need := func(key model.Key, verbs ...string) {
		resource, served := inv.Resources[key.Type]
		for _, verb := range verbs {
			r := right{verb, model.Key{Type: key.Type, Namespace: key.Namespace}}
			if _, listed := index[r]; !listed && served {
				verb, subresource, _ := strings.Cut(verb, "/")
				index[r] = len(needed)
				needed = append(needed, checks.Permission{
					Verb: verb, Resource: resource, Subresource: subresource, Namespace: key.Namespace,
				})
			}
			if served {
				needed[index[r]].Names = append(needed[index[r]].Names, key.Name)
			}
		}
	}
	need(model.Key{Type: model.TypeLease, Namespace: lockNamespace, Name: "meshctl"}, "get", "create",
		"update", "delete")
	need(model.Key{Type: model.TypeConfigMap, Namespace: lockNamespace, Name: "meshctl-run"}, "list", "create",
		"update", "delete")
	for _, target := range p.Backup {
		need(target.Key(), "get")
	}
	for _, step := range p.Steps {
		need(step.Object.Key(), verbs[step.Action]...)
		need(model.Key{Type: readOnly[step.Action]}, "list")
		for _, change := range step.Changes {
			if verb := map[string]string{
				"create": "create", "change": "patch", "delete": "delete",
			}[change.Action]; verb != "" {
				need(change.Object.Key(), verb)
			}
		}
	}
	return needed
}
