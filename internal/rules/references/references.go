// Package references finds the fields of a mesh's resources that point at nothing. Which fields point at what is data,
// in the mesh's facts. It takes values and returns values.
package references

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/rules/facts"
	"github.com/meshctl/meshctl/model"
)

// World is a cluster, as it is or as a run would leave it, with one mesh in it.
type World struct {
	*model.Snapshot
	Profile *model.Profile
	Facts   *facts.Facts
	// Planes are the control planes whose settings count, and Revisions all that run.
	Planes    []Plane
	Revisions []string
	// Version is that of the proxies which the planes hand out.
	Version string
	// Shipped reports whether an object is the mesh's own, so that its chart answers for it.
	Shipped func(*model.Object) bool
}

// Plane is a control plane. Revision is empty for a mesh that has none.
type Plane struct{ Namespace, Revision string }

// Now returns the world as it is.
func Now(inv *cleanup.Inventory, m *cleanup.Mesh, known *facts.Facts) World {
	w := World{Snapshot: inv.Snapshot, Profile: m.Profile, Facts: known}
	for _, plane := range m.ControlPlanes() {
		w.Planes = append(w.Planes, Plane{plane.Namespace, plane.Revision})
		w.Revisions, w.Version = append(w.Revisions, plane.Revision), m.InForce(inv)
	}
	w.Shipped = func(o *model.Object) bool {
		return m.PartOf(inv, o) != nil || m.Profile.Runtime.Includes(o, m.Homes())
	}
	return w
}

// Under returns the world in which only one control plane's settings count.
func (w World) Under(inv *cleanup.Inventory, plane *cleanup.Part) World {
	w.Planes, w.Version = []Plane{{plane.Namespace, plane.Revision}}, plane.InForce(inv)
	return w
}

// OfPlanes reports whether an object can hold the settings of one of the planes.
func (w World) OfPlanes(o *model.Object) bool {
	revision := ""
	if rules := w.Profile.Revisions; rules != nil {
		revision = o.Labels[rules.Label]
	}
	return slices.ContainsFunc(w.Planes, func(p Plane) bool {
		return p.Namespace == o.Namespace && (revision == "" || revision == p.Revision)
	})
}

// Settings returns the planes' values at a place, and whether any object that could hold them was found.
func (w World) Settings(place facts.Place) (values []string, found bool) {
	for _, o := range place.Objects(w.Snapshot) {
		if w.OfPlanes(o) {
			for _, f := range place.In(facts.Root(o)) {
				values = append(values, f.Text(""))
			}
			found = true
		}
	}
	return values, found
}

// Broken is a reference that points at nothing.
type Broken struct {
	From *model.Object
	Path string
	To   facts.Target
	// Names is what it points at, and Lacks says what is wrong with that.
	Names, Lacks string
	// Advice, unless empty, says how to keep it whole through a change.
	Advice string
	// Uncertain is set if it may be meant so, as for another cluster or another version.
	Uncertain bool
}

// ID is the same for one reference in two worlds.
func (b Broken) ID() string { return fmt.Sprintf("%s %s %s", b.From.Key(), b.Path, b.To) }

// reference is one field that points at something.
type reference struct {
	facts.Field
	rule facts.Reference
	from *model.Object
	root facts.Field
	// name and namespace are the field's text, or the parts of it that the rule extracts.
	name, namespace string
	// before and after are the text around an extracted name.
	before, after string
}

// resolver remembers what it has worked out of one world.
type resolver struct {
	World
	roots map[*model.Object]facts.Field
	pods  map[string][]*model.Object
	hosts map[model.Type][]declaredHost
	among map[string][]string
}

// resolvers return what a reference names and what that lacks, or "" for one that holds or cannot be judged.
var resolvers = map[facts.Target]func(*resolver, reference) (names, lacks string){
	facts.Host: (*resolver).host, facts.Plaintext: (*resolver).plaintext, facts.Object: (*resolver).object,
	facts.Pods: (*resolver).selected, facts.GatewaySecret: (*resolver).gatewaySecret,
	facts.GatewayPort: (*resolver).gatewayPort, facts.Setting: (*resolver).setting,
	facts.Revision: (*resolver).revision, facts.Version: (*resolver).version,
	facts.GatewayHosts: (*resolver).gatewayHosts, facts.Grant: (*resolver).grant,
}

func newResolver(w World) *resolver {
	return &resolver{
		World: w, roots: map[*model.Object]facts.Field{}, pods: map[string][]*model.Object{},
		hosts: map[model.Type][]declaredHost{}, among: map[string][]string{},
	}
}

func (r *resolver) root(o *model.Object) facts.Field {
	if _, known := r.roots[o]; !known {
		r.roots[o] = facts.Root(o)
	}
	return r.roots[o]
}

// Find returns the references that do not hold.
func Find(w World) (broken []Broken) {
	r := newResolver(w)
	linked := slices.ContainsFunc(w.Facts.Linked, func(p facts.Place) bool { return len(p.Holders(w.Snapshot)) > 0 })
	for _, rule := range w.Facts.References {
		extract := regexp.MustCompile(rule.Extract)
		for _, o := range rule.Objects(w.Snapshot) {
			for _, field := range rule.In(r.root(o)) {
				ref := reference{Field: field, rule: rule, from: o, root: r.root(o)}
				if !ref.read(extract) {
					continue
				}
				if names, lacks := resolvers[rule.To](r, ref); lacks != "" && !o.Terminating() && !w.Shipped(o) {
					broken = append(broken, Broken{
						From: o, Path: field.Path, To: rule.To, Names: names, Lacks: lacks, Advice: rule.Advice,
						Uncertain: rule.Remote && linked || rule.Foreign || rule.To == facts.Version,
					})
				}
			}
		}
	}
	return broken
}

// read reports whether the field is a reference at all.
func (ref *reference) read(extract *regexp.Regexp) bool {
	ref.name = ref.Text(cmp.Or(ref.rule.NameAt, "|name"))
	if ref.namespace = ref.Text(cmp.Or(ref.rule.NamespaceAt, "namespace")); ref.rule.Extract != "" {
		parts := extract.FindStringSubmatch(ref.name)
		if parts == nil {
			return false
		}
		span := extract.FindStringSubmatchIndex(ref.name)[2*extract.SubexpIndex("name"):]
		ref.before, ref.name, ref.after = ref.name[:span[0]], ref.name[span[0]:span[1]], ref.name[span[1]:]
		if at := extract.SubexpIndex("namespace"); at >= 0 {
			ref.namespace = parts[at]
		}
	}
	return ref.rule.Also == "" || !ref.rule.Also.Matches(ref.name)
}

// Check warns of the references that point at nothing.
func Check(w World) (findings model.Findings) {
	for _, group := range Alike(Find(w)) {
		if b := group[0]; !b.Uncertain {
			findings = append(findings, model.Finding{
				Code: model.BrokenReference, Severity: model.Warning, Object: b.From.Ref,
				Message: fmt.Sprintf("%s names %s at %s, but %s.", b.From.Ref, b.Names, Paths(group), b.Lacks),
			}.Advised(adviceOn(b)))
		}
	}
	return findings
}

func adviceOn(b Broken) string {
	return cmp.Or(map[facts.Target]string{
		facts.Plaintext:    "Remove that TLS setting, or let the service accept plain text.",
		facts.GatewayHosts: "Add the host to one of the gateway's servers.",
		facts.Grant:        "Create one in that namespace.",
	}[b.To], "Correct the name, or create what it names.")
}

// Alike groups the references of one object that fail for one reason.
func Alike(broken []Broken) (groups [][]Broken) {
	index := map[string]int{}
	for _, b := range broken {
		key := fmt.Sprint(b.From.Key(), b.Names, b.Lacks)
		if _, seen := index[key]; !seen {
			index[key], groups = len(groups), append(groups, nil)
		}
		groups[index[key]] = append(groups[index[key]], b)
	}
	return groups
}

// Paths words where a group's references stand.
func Paths(group []Broken) string {
	if len(group) > 1 {
		return fmt.Sprintf("%s and %d more", group[0].Path, len(group)-1)
	}
	return group[0].Path
}

func (r *resolver) setting(ref reference) (names, lacks string) {
	key := fmt.Sprint(ref.rule.Among)
	if _, known := r.among[key]; !known {
		r.among[key] = nil
		for _, place := range ref.rule.Among {
			if values, found := r.Settings(place); found {
				r.among[key] = append(append(r.among[key], ""), values...)
			}
		}
	}
	values := r.among[key]
	for _, place := range ref.rule.Among {
		if place.Kind == "" {
			values = slices.Concat(values, []string{""}, ref.root.Texts(place.At))
		}
	}
	if values == nil || slices.ContainsFunc(values, model.Pattern(ref.name).Matches) ||
		slices.ContainsFunc(values, ref.hasTwinFor) {
		return "", ""
	}
	return "the " + ref.rule.What + " " + ref.name, "the mesh has none of that name"
}

// hasTwinFor reports whether a name's list has the same name with another value of the setting, as it must while
// that changes.
func (ref reference) hasTwinFor(value string) bool {
	listOf := func(f facts.Field) string { return f.Path[:max(strings.LastIndex(f.Path, "["), 0)] }
	return ref.rule.Extract != "" && slices.ContainsFunc(ref.rule.In(ref.root), func(f facts.Field) bool {
		return listOf(f) == listOf(ref.Field) && f.Text("") == ref.before+value+ref.after
	})
}

func (r *resolver) revision(ref reference) (names, lacks string) {
	rules := r.Profile.Revisions
	if rules == nil || slices.Contains(r.Revisions, ref.name) {
		return "", ""
	}
	// Only the Gateway API's objects follow a tag.
	if strings.HasPrefix(ref.from.Type().Group(), "gateway.") &&
		slices.ContainsFunc(r.OfType(model.TypeMutatingWebhooks), func(o *model.Object) bool {
			return o.Labels[rules.TagLabel] == ref.name
		}) {
		return "", ""
	}
	return "the revision " + ref.name, "no control plane has that revision, so none reads the resource"
}

// version passes a patch that another of the same resource takes over from.
func (r *resolver) version(ref reference) (names, lacks string) {
	matches := func(f facts.Field) bool {
		matched, err := regexp.MatchString(f.Text(""), r.Version)
		return matched || err != nil
	}
	patchOf := func(f facts.Field) string {
		patch, _, _ := strings.Cut(f.Path, "]")
		for _, other := range ref.root.All("spec.configPatches") {
			if other.Path == patch+"]" {
				return other.Text("applyTo") + other.Text("match.context") + other.Text("patch.value.name")
			}
		}
		return ""
	}
	if r.Version == "" || slices.ContainsFunc(ref.rule.In(ref.root), func(f facts.Field) bool {
		return matches(f) && patchOf(f) == patchOf(ref.Field)
	}) {
		return "", ""
	}
	return "the proxy versions " + ref.name, r.Version + " is not among them, so the patch does not apply"
}
