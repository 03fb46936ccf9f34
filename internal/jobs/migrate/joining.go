package migrate

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/jobs"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/internal/rules/facts"
	"github.com/meshctl/meshctl/model"
)

const typeNetworkPolicy model.Type = "NetworkPolicy.networking.k8s.io"

// Unwelcome blocks on what the new mesh asks of the workloads of some namespaces, and what they or it lack.
func (m Move) Unwelcome(namespaces []string) (findings model.Findings) {
	moving := slices.DeleteFunc(cleanup.MeshedWorkloads(m.Inv, m.From.Mesh), func(w *cleanup.Workload) bool {
		return !slices.Contains(namespaces, w.Ref.Namespace)
	})
	if len(moving) == 0 {
		return nil
	}
	if hidden := m.From.Facts.Hidden; hidden != "" {
		findings = append(findings, model.Finding{
			Code: model.UntranslatedPolicy, Severity: model.Info,
			Message: hidden + ", are not seen, and stop applying to the workloads that move.",
		})
	}
	if !m.To.Ambient {
		return slices.Concat(findings, m.unprotected(), m.withoutOneService(moving))
	}
	for _, lost := range m.To.Facts.Joining.Lost {
		for _, o := range lost.Holders(m.Inv.Snapshot) {
			findings = append(findings, untranslated(o.Ref, o.String()+" "+lost.Says, lost.Advice))
		}
	}
	return append(findings, m.closedTunnels(moving)...)
}

// unprotected blocks where calls that are encrypted now would stay in plain text, or would all be denied.
func (m Move) unprotected() model.Findings {
	joining, title := m.To.Facts.Joining, m.To.Profile.Title
	exists := func(places []facts.Place) bool {
		return slices.ContainsFunc(places, func(p facts.Place) bool { return len(p.Holders(m.Inv.Snapshot)) > 0 })
	}
	if len(joining.Encryption) == 0 || len(m.To.ControlPlanes()) == 0 {
		return nil
	}
	home := model.NamespaceRef(m.To.ControlPlanes()[0].Namespace)
	switch encrypts := exists(joining.Encryption); {
	case !encrypts && m.From.Facts.Encrypts:
		return model.Findings{untranslated(home, fmt.Sprintf("%s encrypts calls with mutual TLS. %s has mTLS off, so "+
			"they would be plaintext for good.", m.From.Profile.Title, title),
			"Turn mTLS on in its Mesh, in PERMISSIVE mode, and add a MeshTrafficPermission.")}
	case encrypts && !exists(joining.Permission):
		return model.Findings{
			untranslated(home, title+" has mTLS on and no traffic permission, so pods that have "+
				"moved would deny each other's calls.", "Add a MeshTrafficPermission first."),
		}
	}
	return nil
}

// withoutOneService blocks on the workloads whose pods the new mesh would keep from starting.
func (m Move) withoutOneService(moving []*cleanup.Workload) (findings model.Findings) {
	rule := m.To.Facts.Joining.OneService
	if rule == nil {
		return nil
	}
	byAccount := len(rule.Accounts.Holders(m.Inv.Snapshot)) > 0
	for _, w := range moving {
		pod, lacks := w.Pods[0], ""
		var names []string
		for _, o := range m.Inv.In(pod.Namespace) {
			if o.Service != nil && len(o.Service.Selector) > 0 && o.Labels[rule.Ignored] != "true" &&
				labels.SelectorFromSet(o.Service.Selector).Matches(labels.Set(pod.Labels)) &&
				cmp.Or(pod.Annotations[rule.Chosen], o.Name) == o.Name {
				names = append(names, o.Name)
			}
		}
		if len(names) != 1 {
			lacks = fmt.Sprintf("exactly one Service, and has %d", len(names))
		} else if name := cmp.Or(pod.Annotations[rule.Renamed], names[0]); byAccount && pod.Pod.ServiceAccount != name {
			lacks = "a ServiceAccount named " + name + ", like its service, since ACLs are on"
		}
		if lacks != "" {
			findings = append(findings, jobs.Blocker(model.MissingPrerequisite, w.Ref,
				fmt.Sprintf("In %s, %s needs %s. Its pods would hang in their init container.", m.To.Profile.Title,
					w.Ref, lacks), "Give it that first. Among several Services, "+rule.Chosen+
					" on the pod chooses one.").
				Offering(model.Allow(model.MissingPrerequisite, "go on regardless")))
		}
	}
	return findings
}

// closedTunnels blocks on the NetworkPolicies that list ports, and not the one on which node proxies call each other.
func (m Move) closedTunnels(moving []*cleanup.Workload) (findings model.Findings) {
	port := m.To.Facts.Joining.TunnelPort
	for _, o := range m.Inv.OfType(typeNetworkPolicy) {
		for _, direction := range []networkingv1.PolicyType{"Ingress", "Egress"} {
			var cut []model.Ref
			for _, w := range moving {
				if limits, _ := treatment(o, w.Pods[0], direction, port); limits &&
					!slices.ContainsFunc(m.Inv.OfType(typeNetworkPolicy), func(other *model.Object) bool {
						_, opens := treatment(other, w.Pods[0], direction, port)
						return opens
					}) {
					cut = append(cut, w.Ref)
				}
			}
			if len(cut) > 0 {
				findings = append(findings, untranslated(o.Ref, fmt.Sprintf("%s lists ports for %s, and not %d, which "+
					"carries all calls between enrolled pods. It would cut off %s.", o.Ref, direction, port,
					prose.Some(cut, 5)), fmt.Sprintf("Allow TCP port %d too, and the probes from "+
					"169.254.7.127.", port)))
			}
		}
	}
	return findings
}

// treatment says whether a policy limits a pod's calls with other pods to some ports, and whether it lists one.
func treatment(
	policy, pod *model.Object, direction networkingv1.PolicyType, port int32,
) (limits, opens bool) {
	var spec networkingv1.NetworkPolicySpec
	if fields := facts.Root(policy).All("spec"); policy.Namespace != pod.Namespace || len(fields) == 0 ||
		fields[0].Into(&spec) != nil || !cleanup.Selects(&spec.PodSelector, pod.Labels) ||
		!slices.Contains(spec.PolicyTypes, direction) {
		return false, false
	}
	rules := spec.Egress
	if direction == networkingv1.PolicyTypeIngress {
		rules = nil
		for _, rule := range spec.Ingress {
			rules = append(rules, networkingv1.NetworkPolicyEgressRule{Ports: rule.Ports, To: rule.From})
		}
	}
	for _, rule := range rules {
		amongPods := len(rule.To) == 0 ||
			slices.ContainsFunc(rule.To, func(peer networkingv1.NetworkPolicyPeer) bool { return peer.IPBlock == nil })
		for _, p := range rule.Ports {
			if !amongPods || p.Protocol != nil && *p.Protocol != corev1.ProtocolTCP ||
				p.Port != nil && slices.Contains(outsideTheMesh, p.Port.IntVal) {
				continue
			}
			limits = true
			opens = opens || p.Port == nil || p.Port.IntVal == port ||
				p.EndPort != nil && p.Port.IntVal <= port && port <= *p.EndPort
		}
		opens = opens || len(rule.Ports) == 0 && (len(rule.To) == 0 || slices.ContainsFunc(rule.To, isEveryPod))
	}
	return limits, opens
}

// outsideTheMesh are the ports of DNS and of istiod, whose calls take no tunnel.
var outsideTheMesh = []int32{53, 15010, 15012, 15014}

func isEveryPod(peer networkingv1.NetworkPolicyPeer) bool {
	return peer.NamespaceSelector != nil && peer.NamespaceSelector.Size() == 0 && peer.PodSelector.Size() == 0
}
