package checks

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/model"
)

// RevisionUse blocks the removal of a revision that a tag or a namespace still selects.
func RevisionUse(inv *cleanup.Inventory, r *cleanup.Removal) model.Findings {
	if !r.Scope.Partial || r.Scope.Profile().Revisions == nil {
		return nil
	}
	m, revisions := r.Scope.Mesh, r.Scope.Profile().Revisions
	var findings model.Findings
	report := func(ref model.Ref, message, remedy string, command ...string) {
		findings = append(findings, model.Finding{
			Code: model.RevisionInUse, Severity: model.Blocker, Object: ref, Message: message,
		}.Advised(remedy, command...))
	}
	for _, o := range inv.WebhookConfigurations() {
		if tag := o.Labels[revisions.TagLabel]; tag != "" && r.Goes(o) {
			report(o.Ref, fmt.Sprintf("Tag %s points at revision %s.", tag, o.Labels[revisions.Label]),
				"Point the tag at another revision, or remove it.")
		}
	}
	for _, ns := range inv.OfType(model.TypeNamespace) {
		injector, injected := injectorIn(inv, m, ns)
		named := slices.ContainsFunc(r.Scope.Parts, func(p *cleanup.Part) bool {
			// A tag can take over the name of the default revision.
			return ns.Labels[revisions.Label] == p.Revision && (p.Revision != revisions.Default || !injected)
		})
		if !r.Goes(ns) && (named || injected &&
			(r.Goes(injector.Configuration) || r.BackendGoes(backendOf(injector)))) {
			report(ns.Ref, fmt.Sprintf("Namespace %s gets its proxies from this revision.", ns.Name),
				"Label it for another:", kubectl("label", ns.Ref, relabelling(r.Scope, ns)...)...)
		}
	}
	return findings
}

func stayingPlane(scope *cleanup.Scope) *cleanup.Part {
	for _, p := range scope.Mesh.ControlPlanes() {
		if slices.Contains(scope.Staying, p) {
			return p
		}
	}
	return nil
}

// howToMove says how a workload leaves a departing control plane. part is the mesh's own that it belongs to, or nil.
func howToMove(scope *cleanup.Scope, part *cleanup.Part) model.Advice {
	plane := stayingPlane(scope)
	if part == nil || part.Release == nil || plane == nil || plane.Revision == "" {
		return advice("Move it to a control plane that stays, and restart it.")
	}
	return advice("Move it to a revision that stays:",
		"meshctl", "upgrade", scope.Profile().Name, "--revision", plane.Revision, "--version", plane.Version, "--with",
		part.Component.Name)
}

// relabelling moves a namespace to a revision that stays.
// Any other opt-in label would outrank the revision's, so it goes.
func relabelling(scope *cleanup.Scope, ns *model.Object) []string {
	profile, revision := scope.Profile(), "REVISION"
	if plane := stayingPlane(scope); plane != nil {
		revision = plane.Revision
	}
	return slices.Concat([]string{profile.Revisions.Label + "=" + revision}, withoutOtherOptIns(profile, ns),
		[]string{"--overwrite"})
}

// withoutOtherOptIns is kubectl's words for removing a namespace's opt-in labels, but for the revision's.
func withoutOtherOptIns(profile *model.Profile, ns *model.Object) (words []string) {
	labels, _ := cleanup.MarksOn(profile.Injection.OptIn, ns)
	for _, label := range labels {
		if label != profile.Revisions.Label {
			words = append(words, label+"-")
		}
	}
	return words
}

// injectorIn returns the injector that a pod with no marks of its own would meet in a namespace.
func injectorIn(inv *cleanup.Inventory, m *cleanup.Mesh, ns *model.Object) (cleanup.Interceptor, bool) {
	return m.InjectorOf(inv, &model.Object{
		Ref: model.Ref{APIVersion: "v1", Kind: "Pod", Namespace: ns.Name}, Pod: &model.Pod{},
	})
}

// IgnoredRevisions reports the namespaces that ask for one running control plane, and get another's proxies through a
// second label.
func IgnoredRevisions(inv *cleanup.Inventory, m *cleanup.Mesh) model.Findings {
	revisions := m.Profile.Revisions
	if revisions == nil {
		return nil
	}
	// A label can name a revision, or a tag that stands for one.
	planes := map[string]*cleanup.Part{}
	for _, injector := range m.Injectors(inv) {
		labels := injector.Configuration.Labels
		planes[cmp.Or(labels[revisions.TagLabel], labels[revisions.Label], revisions.Default)] = m.PlaneBehind(inv,
			injector)
	}
	var findings model.Findings
	for _, ns := range inv.OfType(model.TypeNamespace) {
		asked, removals := planes[ns.Labels[revisions.Label]], withoutOtherOptIns(m.Profile, ns)
		if asked == nil || len(removals) == 0 {
			continue
		}
		injector, injected := injectorIn(inv, m, ns)
		if !injected {
			continue
		}
		if given := m.PlaneBehind(inv, injector); given != nil && given != asked {
			findings = append(findings, model.Finding{
				Code: model.RevisionIgnored, Severity: model.Warning, Object: ns.Ref,
				Message: fmt.Sprintf("Namespace %s asks for revision %s, but its other opt-in label outranks that, "+
					"so its pods get their proxies from revision %s.",
					ns.Name, asked.Revision, given.Revision),
			}.Advised("", kubectl("label", ns.Ref, removals...)...))
		}
	}
	return findings
}

// DroppedRevisions blocks a deployment that takes away a revision, or a tag, that namespaces or proxies rely on.
func DroppedRevisions(inv *cleanup.Inventory, m *cleanup.Mesh, changes []*cleanup.Changeset) (findings model.Findings) {
	rules := m.Profile.Revisions
	if rules == nil {
		return nil
	}
	nameOf := func(o *model.Object) string {
		return cmp.Or(o.Labels[rules.TagLabel], o.Labels[rules.Label], rules.Default)
	}
	var dropped []*model.Object
	coming := map[string]bool{}
	for _, c := range changes {
		dropped = append(dropped, c.Deleted...)
		for _, o := range c.Objects {
			coming[nameOf(o.Object)] = coming[nameOf(o.Object)] || o.Type() == model.TypeMutatingWebhooks
		}
	}
	for _, o := range dropped {
		name, tagged := nameOf(o), o.Labels[rules.TagLabel] != ""
		servedElsewhere := coming[name] || slices.ContainsFunc(m.Injectors(inv), func(i cleanup.Interceptor) bool {
			return nameOf(i.Configuration) == name && !slices.Contains(dropped, i.Configuration)
		})
		if o.Type() != model.TypeMutatingWebhooks || servedElsewhere && tagged {
			continue
		}
		if users := usersOf(inv, m, o, servedElsewhere); len(users) > 0 {
			findings = append(findings, model.Finding{
				Code: model.RevisionInUse, Severity: model.Blocker, Object: o.Ref, Related: users,
				Message: fmt.Sprintf("This would drop revision or tag %s, which these rely on for their proxies: %s.",
					name, prose.Some(users, examples)),
			}.Advised(fmt.Sprintf("Keep it in the values %s and %s, or move them first. To change the revision:",
				rules.Value, rules.TagsValue), "meshctl", "upgrade", m.Profile.Name, "--canary"))
		}
	}
	return findings
}

// usersOf returns the namespaces and workloads that an injector's configuration serves or, if it is a revision's own,
// has served. With replaced, another takes over the new pods.
func usersOf(inv *cleanup.Inventory, m *cleanup.Mesh, configuration *model.Object, replaced bool) (users []model.Ref) {
	rules := m.Profile.Revisions
	serves := func(i cleanup.Interceptor, found bool) bool {
		return found && !replaced && i.Configuration == configuration
	}
	for _, ns := range inv.OfType(model.TypeNamespace) {
		if serves(injectorIn(inv, m, ns)) {
			users = append(users, ns.Ref)
		}
	}
	revision := cmp.Or(configuration.Labels[rules.Label], rules.Default)
	for _, w := range cleanup.Workloads(inv, func(pod *model.Object) bool {
		_, proxied := m.Proxy(pod)
		return proxied && (serves(m.InjectorOf(inv, pod)) ||
			configuration.Labels[rules.TagLabel] == "" && m.InjectedBy(pod) == revision)
	}) {
		users = append(users, w.Ref)
	}
	return users
}
