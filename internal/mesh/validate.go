package mesh

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/internal/rules/images"
	"github.com/meshctl/meshctl/internal/shape"
	"github.com/meshctl/meshctl/model"
)

const maxComponents = 20

type document struct{ *shape.Document }

// validate checks what the shape cannot, and fills in the defaults.
func (d document) validate(p *model.Profile) error {
	switch {
	case p.APIVersion == "":
		return d.Mistake("apiVersion", "missing; write "+shape.APIVersion)
	case p.Kind != "Profile":
		return d.Mistake("kind", "must be Profile")
	case len(validation.IsDNS1123Label(p.Name)) > 0:
		return d.Mistake("name", "must be given, in lower-case letters, digits and hyphens")
	case len(p.Components) > maxComponents:
		return d.Mistake("components", fmt.Sprintf("more than %d", maxComponents))
	case p.Revisions != nil && (p.Revisions.Label == "" || p.Revisions.Default == ""):
		return d.Mistake("revisions", "needs label and default")
	case !slices.Contains([]model.Implied{"", model.ImpliedLast, model.ImpliedNever}, p.Implied):
		return d.Mistake("implied", "must be last or never")
	case slices.ContainsFunc(p.Finalizers, func(f model.Finalizer) bool {
		return f.Name == "" || f.Name.Matches("kubernetes")
	}):
		return d.Mistake("finalizers", "each needs a name that matches only the mesh's own")
	case p.Injection.Ambient != nil && !narrows(p.Injection.Ambient.Enrolled):
		return d.Mistake("injection.ambient.enrolled", "would match every pod")
	}
	p.Title = cmp.Or(p.Title, p.Name)
	if err := d.validateComponents(p); err != nil {
		return err
	}
	claims := map[string]model.Matches{
		"runtime.home": p.Runtime.Home, "runtime.anywhere": p.Runtime.Anywhere, "names": p.Names,
		"stateful": p.Stateful,
	}
	for i, c := range p.Components {
		claims[fmt.Sprintf("components[%d].anchors", i)] = c.Anchors
		claims[fmt.Sprintf("components[%d].markers", i)] = c.Markers
	}
	for i, needed := range p.Settings.Needed {
		if p.Component(needed.By) == nil {
			return d.Mistake(fmt.Sprintf("settings.needed[%d].by", i),
				prose.Unknown("component", needed.By, p.ComponentNames()))
		}
	}
	for i, injected := range p.Injection.Images {
		if _, err := images.Template(injected); err != nil {
			return d.Mistake(fmt.Sprintf("injection.images[%d].image", i), err.Error())
		}
	}
	for _, path := range slices.Sorted(maps.Keys(claims)) {
		for i, m := range claims[path] {
			if problem := checkClaim(p, m, strings.HasPrefix(path, "runtime")); problem != "" {
				return d.Mistake(fmt.Sprintf("%s[%d]", path, i), problem)
			}
		}
	}
	return nil
}

func narrows(m model.Match) bool {
	return strings.Trim(string(m.Name), "*") != "" || len(m.Labels)+len(m.Annotations)+len(m.Fields) > 0
}

// checkClaim refuses a match so wide that it would hand the mesh things that are plainly not its own.
func checkClaim(p *model.Profile, m model.Match, runtime bool) string {
	ownKinds := m.Kind != "" && !slices.ContainsFunc(strings.Split(string(m.Kind), "|"), func(kind string) bool {
		return !slices.Contains(p.CRDGroups, model.Type(kind).Group())
	})
	switch {
	case m.Kind == "" && (runtime || len(m.Fields) > 0):
		return "needs a kind"
	case !narrows(m) && !ownKinds:
		return "would match too much; give a name, labels, annotations or fields"
	}
	return ""
}

func (d document) validateComponents(p *model.Profile) error {
	roles := []string{"crds", "control-plane", "extension", "gateway", "node-proxy", "cni"}
	var names []string
	planes := 0
	for i := range p.Components {
		c, path := &p.Components[i], fmt.Sprintf("components[%d]", i)
		switch {
		case len(validation.IsDNS1123Label(c.Name)) > 0:
			return d.Mistake(path+".name", "must be given, in lower-case letters, digits and hyphens")
		case slices.Contains(names, c.Name):
			return d.Mistake(path+".name", "another component has this name")
		case !slices.Contains(roles, string(c.Role)):
			return d.Mistake(path+".role", prose.Unknown("role", string(c.Role), roles))
		case c.Chart == "":
			return d.Mistake(path+".chart", "missing")
		case len(validation.IsDNS1123Label(c.Namespace)) > 0:
			return d.Mistake(path+".namespace", "must be the name of a namespace")
		case c.Role == model.RoleControlPlane:
			planes++
		}
		names = append(names, c.Name)
		c.Release = cmp.Or(c.Release, c.Chart)
	}
	if planes != 1 {
		return d.Mistake("components", "exactly one must have the role control-plane")
	}
	for i, c := range p.Components {
		for j, name := range c.With {
			if !slices.Contains(names, name) {
				return d.Mistake(fmt.Sprintf("components[%d].with[%d]", i, j), prose.Unknown("component", name, names))
			}
		}
		// Naming only earlier components rules out a cycle.
		for j, name := range c.Needs {
			if !slices.Contains(names[:i], name) {
				return d.Mistake(fmt.Sprintf("components[%d].needs[%d]", i, j),
					prose.Unknown("earlier component", name, names[:i]))
			}
		}
	}
	return nil
}
