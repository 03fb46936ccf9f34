package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/model"
)

// UninstallRequest asks for the teardown of a mesh or of one Helm release.
type UninstallRequest struct {
	// Mesh may be empty if only one is installed.
	Mesh string `json:"mesh,omitempty"`
	// Release is "namespace/name", and replaces Mesh.
	Release string `json:"release,omitempty"`
	// Namespace and Revision choose among several control planes.
	Namespace string          `json:"namespace,omitempty"`
	Revision  string          `json:"revision,omitempty"`
	Choices   cleanup.Choices `json:"choices,omitzero"`
	Force     checks.Force    `json:"force,omitzero"`
	NoHooks   bool            `json:"noHooks,omitempty"`
}

// Uninstall plans a teardown. An error means that the request does not say what to remove.
func Uninstall(inv *cleanup.Inventory, req UninstallRequest, setting Setting) (*Plan, error) {
	scope, b, err := uninstallScope(inv, req, setting)
	if err != nil {
		return nil, err
	}
	ledger := setting.Ledgers[b.plan.Subject]
	scope.Resume(inv, ledger.Homes, ledger.OtherNamespaces, ledger.Claimed)
	if err := b.remove(scope, req, nil); err != nil {
		return nil, err
	}
	return b.finish(), nil
}

// remove adds the teardown of a scope, with its findings.
func (b *builder) remove(scope *cleanup.Scope, req UninstallRequest, prior after) error {
	inv, setting, ledger := b.inv, b.setting, b.setting.Ledgers[b.plan.Subject]
	req.Choices.Ignore = spellKinds(inv, req.Choices.Ignore)
	// A namespace that is kept with all else in it keeps its data, unless its loss is accepted.
	req.Choices.KeepVolumes = req.Choices.KeepVolumes || req.Choices.KeepNamespace && !b.allows(model.VolumeData)
	r := cleanup.Remove(inv, scope, req.Choices)
	if r.NamespaceGoes(setting.LockNamespace) {
		return fmt.Errorf("the lock cannot live in namespace %s, which this plan deletes; "+
			"choose another with --lock-namespace", setting.LockNamespace)
	}
	t := newTeardown(b, r, req.Force)
	t.noHooks, t.done, t.began = req.NoHooks, ledger.Done, ledger.Began
	meshed := r.Meshed()
	b.report(checks.Foreign(r), checks.Dangling(r), checks.CustomResources(r, model.CustomResources),
		checks.RevisionUse(inv, r),
		checks.MeshedWorkloads(inv, r, meshed), checks.TeardownGaps(inv, r))
	if _, _, leave := scope.OptIns(); leave && req.Choices.Workloads == cleanup.Unmesh && len(r.Going()) > 0 {
		t.unmeshing, t.leaving = true, meshed
		b.report(checks.StrictPolicies(inv, scope.Mesh, meshed))
	}
	if !b.pruning {
		b.report(checks.Addresses("would be deleted", model.Warning, r.Going()...))
	}
	t.build(prior)
	return nil
}

func uninstallScope(inv *cleanup.Inventory, req UninstallRequest, setting Setting) (*cleanup.Scope, *builder, error) {
	meshes := findMeshes(inv, setting.Profiles)
	if req.Release != "" {
		namespace, name, _ := strings.Cut(req.Release, "/")
		b := newBuilder(inv, setting, "release "+req.Release)
		b.plan.Title = "Uninstall Helm release " + req.Release
		release := inv.Release(namespace, name)
		if release == nil {
			b.plan.Notes = []string{
				"Helm release " + req.Release + " is not installed." + similarRelease(inv, namespace, name),
			}
		} else if release.HasSubcharts {
			b.plan.Notes = []string{
				"Helm keeps no record of CRDs from a subchart's crds/ folder, so any such CRDs stay.",
			}
		}
		return cleanup.ReleaseScope(inv, release).Within(meshes), b, nil
	}
	m, err := chooseMesh(meshes, req.Mesh, setting.Ledgers)
	if err != nil {
		return nil, nil, err
	}
	if m == nil {
		b := newBuilder(inv, setting, "")
		b.plan.Title, b.plan.Notes = "Uninstall", []string{"No mesh is installed."}
		if names := namesOf(slices.DeleteFunc(meshes, func(m *cleanup.Mesh) bool {
			return !m.Installed()
		})); names != "" {
			b.plan.Notes = []string{"Only " + names + " is installed, and it goes only if you name it."}
		}
		return &cleanup.Scope{}, b, nil
	}
	if req.Revision != "" && m.Profile.Revisions == nil {
		return nil, nil, fmt.Errorf("--revision: %s has no revisions", m.Profile.Name)
	}
	if homes := planeNamespaces(m); len(homes) > 1 && req.Namespace == "" && req.Revision == "" {
		return nil, nil, fmt.Errorf("%s has control planes in several namespaces; choose one with -n: %s",
			m.Profile.Name, strings.Join(homes, ", "))
	}
	scope := cleanup.MeshScope(m, req.Namespace, req.Revision)
	for _, other := range meshes {
		if other != m {
			scope.Staying = append(scope.Staying, other.Parts...)
		}
	}
	b := newBuilder(inv, setting, strings.Join(strings.Fields(m.Profile.Name+" "+req.Namespace+" "+req.Revision), " "))
	b.plan.Title = strings.TrimSpace("Uninstall " + m.Profile.Name + " " + m.Version())
	switch {
	case scope.Partial && len(scope.Parts) > 0:
		b.plan.Title = fmt.Sprintf("Uninstall %s control plane %s %s",
			m.Profile.Name, scope.Parts[0].Name, scope.Parts[0].Version)
	case scope.Partial:
		b.report(model.Findings{{
			Code: model.NoMatch, Severity: model.Warning,
			Message: fmt.Sprintf("No control plane of %s matches -n and --revision. Installed: %s.",
				m.Profile.Name, describePlanes(m)),
		}})
	case !m.Present():
		b.plan.Notes = []string{m.Profile.Title + " is not installed."}
	}
	return scope, b, nil
}

// similarRelease offers a release of the same name elsewhere, or else one whose name is near.
func similarRelease(inv *cleanup.Inventory, namespace, name string) string {
	var neighbours []string
	for _, r := range inv.Releases {
		if r.Name == name {
			return " There is one of that name in namespace " + r.Namespace + "."
		} else if r.Namespace == namespace {
			neighbours = append(neighbours, r.Name)
		}
	}
	return prose.DidYouMean(name, neighbours)
}

// FindMesh returns the named mesh or else the only one there is, or nil.
func FindMesh(inv *cleanup.Inventory, profiles []*model.Profile, name string) (*cleanup.Mesh, error) {
	return chooseMesh(findMeshes(inv, profiles), name, nil)
}

func findMeshes(inv *cleanup.Inventory, profiles []*model.Profile) []*cleanup.Mesh {
	meshes := make([]*cleanup.Mesh, len(profiles))
	for i, profile := range profiles {
		meshes[i] = cleanup.FindMesh(inv, profile)
	}
	return meshes
}

// chooseMesh returns the named mesh or else the only one there is. An interrupted job counts as there,
// and remnants count only when no mesh is installed.
func chooseMesh(meshes []*cleanup.Mesh, name string, ledgers map[string]Ledger) (*cleanup.Mesh, error) {
	tests := []func(*cleanup.Mesh) bool{
		func(m *cleanup.Mesh) bool {
			return m.Installed() || slices.ContainsFunc(slices.Collect(maps.Keys(ledgers)), func(subject string) bool {
				return strings.HasPrefix(subject+" ", m.Profile.Name+" ")
			})
		},
		(*cleanup.Mesh).Present,
	}
	if i := slices.IndexFunc(meshes, func(m *cleanup.Mesh) bool { return m.Profile.Name == name }); i >= 0 {
		return meshes[i], nil
	} else if name != "" {
		return nil, nil
	}
	for _, implied := range []model.Implied{"", model.ImpliedLast} {
		for _, test := range tests {
			found := slices.DeleteFunc(slices.Clone(meshes), func(m *cleanup.Mesh) bool {
				return m.Profile.Implied != implied || !test(m)
			})
			if len(found) > 1 {
				return nil, fmt.Errorf("several meshes are installed; name one: %s", namesOf(found))
			} else if len(found) == 1 {
				return found[0], nil
			}
		}
	}
	return nil, nil
}

func namesOf(meshes []*cleanup.Mesh) string {
	var names []string
	for _, m := range meshes {
		names = append(names, m.Profile.Name)
	}
	return strings.Join(names, ", ")
}

func planeNamespaces(m *cleanup.Mesh) []string {
	var names []string
	for _, p := range m.ControlPlanes() {
		names = append(names, p.Namespace)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func describePlanes(m *cleanup.Mesh) string {
	var planes []string
	for _, p := range m.ControlPlanes() {
		text := p.Namespace + "/" + p.Name
		if p.Revision != "" {
			text += " (revision " + p.Revision + ")"
		}
		planes = append(planes, text)
	}
	if len(planes) == 0 {
		return "none"
	}
	return strings.Join(planes, ", ")
}

// spellKinds lets a match name its kind as kubectl does: in any case, singular or plural, with or without its group.
func spellKinds(inv *cleanup.Inventory, matches model.Matches, saved ...Saved) model.Matches {
	matches = slices.Clone(matches)
	plurals := map[model.Type]string{}
	for t, resource := range inv.Resources {
		plurals[t] = resource.Plural
	}
	for _, s := range saved {
		if s.CRD != nil {
			plurals[s.CRD.Type], _, _ = strings.Cut(s.Name, ".")
		}
	}
	for i, m := range matches {
		given := model.Type(strings.ToLower(string(m.Kind)))
		for _, t := range slices.Sorted(maps.Keys(plurals)) {
			named := given.Kind() == strings.ToLower(t.Kind()) || given.Kind() == plurals[t]
			if named && (given.Group() == "" || given.Group() == t.Group()) {
				matches[i].Kind += model.Pattern("|" + t)
			}
		}
	}
	return matches
}
