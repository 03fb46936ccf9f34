package migrate

import (
	"fmt"
	"slices"
	"strings"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/jobs"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/internal/rules/facts"
	"github.com/meshctl/meshctl/internal/rules/references"
	"github.com/meshctl/meshctl/model"
)

const (
	typeVirtualService model.Type = "VirtualService.networking.istio.io"
	typeGateway        model.Type = "Gateway.networking.istio.io"
)

// Fields selects what the rules on policies read beyond metadata.
func Fields(from *model.Profile, to *facts.Facts) model.Matches {
	wanted := append(to.Joining.Fields(), model.Match{
		Kind: model.Pattern(typeNetworkPolicy + "|" + typeVirtualService + "|" + typeGateway +
			"|*Route.gateway.networking.k8s.io"),
		Fields: map[string]model.Pattern{"spec": "*"},
	})
	policies := from.Policies
	if ambient := from.Injection.Ambient; ambient != nil {
		policies = slices.Concat(policies, ambient.Policies)
	}
	for _, policy := range policies {
		wanted = append(wanted, policy.Match)
	}
	return wanted.WithFields()
}

// Strict blocks on whatever would refuse a call between the two meshes, which is plaintext.
func (m Move) Strict(namespaces []string) (findings model.Findings) {
	staying := cleanup.MeshedWorkloads(m.Inv, m.From.Mesh)
	moving := slices.DeleteFunc(slices.Clone(staying), func(w *cleanup.Workload) bool {
		return !slices.Contains(namespaces, w.Ref.Namespace)
	})
	if len(moving) == 0 {
		return nil
	} else if m.To.Ambient {
		return m.unready(staying)
	}
	const why = ". Calls between two meshes are plaintext, so it would refuse those from the other one."
	for _, f := range slices.Concat(checks.StrictPolicies(m.Inv, m.From.Mesh, staying), checks.StrictPolicies(m.Inv,
		m.To.Mesh, moving)) {
		f.Message = f.Object.String() + " demands a proxy of its own mesh at both ends" + why
		findings = append(findings, f)
	}
	for _, side := range []Side{m.From, m.To} {
		if side.Profile.RefusesPlaintext && len(staying) > 1 && len(side.ControlPlanes()) > 0 {
			findings = append(findings, model.Finding{
				Code: model.StrictPolicy, Severity: model.Blocker,
				Object:  model.NamespaceRef(side.ControlPlanes()[0].Namespace),
				Message: side.Profile.Title + " by default demands a proxy of its own at both ends" + why,
			}.Advised("Open the ports that such calls use first.").Offering(model.Allow(model.StrictPolicy,
				"go on, since they are open or calls may fail")))
		}
	}
	return findings
}

// unready warns of sidecars that would reach enrolled pods in plaintext.
func (m Move) unready(workloads []*cleanup.Workload) model.Findings {
	var refs []model.Ref
	variable := m.To.Profile.Injection.Ambient.SidecarVariable
	for _, w := range workloads {
		if proxy, has := m.From.Proxy(w.Pods[0]); has && variable != "" && !proxy.HasVariable(model.Pattern(variable)) {
			refs = append(refs, w.Ref)
		}
	}
	if len(refs) == 0 {
		return nil
	}
	return model.Findings{model.Finding{
		Code: model.ProxyOutdated, Severity: model.Warning, Object: refs[0], Related: refs,
		Message: "These have sidecars from before ambient mode was turned on, which call the pods that have moved " +
			"in plaintext: " + prose.Some(refs, 5) + ".",
	}.Advised("Restart them first:", "meshctl", "restart", m.From.Profile.Name, "--settings")}
}

// Untranslated blocks on each policy or route that stops applying to the workloads of some namespaces.
// Those beside the control plane, and those of no namespace, apply everywhere.
func (m Move) Untranslated(namespaces []string) (findings model.Findings) {
	from := m.From
	for _, o := range m.Inv.Objects() {
		crd := m.Inv.Definition(o.Type())
		applies := o.Namespace == "" || slices.Contains(namespaces, o.Namespace) ||
			slices.ContainsFunc(from.ControlPlanes(), func(p *cleanup.Part) bool { return p.Namespace == o.Namespace })
		if crd == nil || !applies || len(namespaces) == 0 || from.PartOf(m.Inv, o) != nil ||
			from.Profile.Runtime.Includes(o, from.Homes()) || m.staysWithGateway(o, namespaces) {
			continue
		}
		if fate, advice := m.fate(o, from.Profile.OwnsCRD(crd.Name)); fate != "" {
			findings = append(findings, untranslated(o.Ref, o.String()+" "+fate+".", advice))
		}
	}
	return append(findings, m.lapsing(namespaces)...)
}

func untranslated(object model.Ref, message, advice string) model.Finding {
	return jobs.Blocker(model.UntranslatedPolicy, object, message, advice).
		Offering(model.Allow(model.UntranslatedPolicy, "go on, since each has a successor or is not needed"))
}

// staysWithGateway reports whether a resource is only for gateways whose pods do not move.
func (m Move) staysWithGateway(o *model.Object, namespaces []string) bool {
	if o.Type() == typeGateway {
		return !slices.ContainsFunc(references.GatewayPods(m.Inv.Snapshot, o), func(pod *model.Object) bool {
			return slices.Contains(namespaces, pod.Namespace) && m.From.PartOf(m.Inv, m.Inv.Get(pod.Key())) == nil
		})
	}
	root := facts.Root(o)
	return o.Type() == typeVirtualService && len(root.Texts("spec.gateways")) > 0 &&
		!slices.ContainsFunc(root.Texts("spec.gateways|spec.*.match.gateways"), func(name string) bool {
			key := model.Key{Type: typeGateway, Namespace: o.Namespace, Name: name}
			if namespace, name, qualified := strings.Cut(name, "/"); qualified {
				key.Namespace, key.Name = namespace, name
			}
			return name == "mesh" || m.Inv.Get(key) != nil && !m.staysWithGateway(m.Inv.Get(key), namespaces)
		})
}

// strangeParent returns the group in which a route names a Service, if the new mesh does not know that spelling.
func (m Move) strangeParent(o *model.Object) string {
	for _, parent := range facts.Root(o).All("spec.parentRefs") {
		if known := m.To.Facts.Joining.ParentGroups; known != nil && parent.Text("kind") == "Service" &&
			!known.Matches(parent.Text("group")) {
			return parent.Text("group")
		}
	}
	return ""
}

func firstMatch(policies []model.Policy, o *model.Object) (model.Policy, bool) {
	i := slices.IndexFunc(policies, func(p model.Policy) bool { return p.Match.Matches(o) })
	if i < 0 {
		return model.Policy{}, false
	}
	return policies[i], true
}

// fate says what becomes of a resource, or "" if it goes on working.
func (m Move) fate(o *model.Object, own bool) (fate, advice string) {
	if m.To.Ambient {
		policy, _ := firstMatch(m.To.Profile.Injection.Ambient.Policies, o)
		return policy.Effect, "Set up what takes its place first; meshctl translates no policy."
	}
	policy, known := firstMatch(m.From.Profile.Policies, o)
	if _, shared := firstMatch(m.To.Profile.Policies, o); shared && m.strangeParent(o) != "" {
		return fmt.Sprintf("names its Service in the group %q, which %s does not know, so it stops applying",
			m.strangeParent(o), m.To.Profile.Title), `Give the parent group: "", which both meshes read.`
	} else if shared || !known && !own {
		return "", ""
	}
	var kinds []string
	for _, other := range m.To.Profile.Policies {
		if known && other.Purpose == policy.Purpose {
			kinds = append(kinds, strings.Split(string(other.Match.Kind), "|")...)
		}
	}
	fate = "stops applying to the workloads that move"
	if len(kinds) == 0 {
		return fate + ", and no equivalent in " + m.To.Profile.Title + " is known",
			"Make sure that you can do without it."
	}
	return fmt.Sprintf("%s. For %s, %s has %s", fate, policy.Purpose, m.To.Profile.Title,
		prose.Some(kinds, len(kinds))), "Write its successor first; meshctl translates no policy."
}
