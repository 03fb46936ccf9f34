package checks

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/model"
)

// mostStartProbes is how many differently annotated workloads of one namespace are tried.
const mostStartProbes = 5

// StartProbes plans a dry-run pod like each meshed workload's, in the namespaces that have rules on what a pod may be.
// The chosen namespace is tried in any case.
func StartProbes(inv *cleanup.Inventory, m *cleanup.Mesh, chosen string) (probes []model.Probe) {
	for _, ns := range liveNamespaces(inv) {
		if ns.Name != chosen && !isGuarded(inv, ns) {
			continue
		}
		for _, pod := range meshedPodsOf(inv, m, ns.Name, ns.Name == chosen) {
			if injector, found := m.InjectorOf(inv, pod); found {
				probe := probeOf(model.ProbeStart, injector)
				probe.Object, probe.Timeout = pod, probe.Timeout+otherWebhooksTime
				probes = append(probes, probe)
			}
		}
	}
	return probes
}

func isGuarded(inv *cleanup.Inventory, ns *model.Object) bool {
	return cmp.Or(ns.Labels["pod-security.kubernetes.io/enforce"], "privileged") != "privileged" ||
		slices.ContainsFunc(inv.In(ns.Name), func(o *model.Object) bool {
			return o.Type() == "ResourceQuota" || o.Type() == "LimitRange"
		})
}

// meshedPodsOf returns bare pods with the marks of a namespace's meshed workloads, since annotations can give a proxy
// what a quota demands. Without such workloads it returns one, if the namespace opts in or the pod is to ask.
func meshedPodsOf(inv *cleanup.Inventory, m *cleanup.Mesh, namespace string, asks bool) (pods []*model.Object) {
	add := func(labels, annotations map[string]string) {
		pod := &model.Object{
			Ref:    model.Ref{APIVersion: "v1", Kind: "Pod", Namespace: namespace},
			Labels: labels, Annotations: annotations, Pod: &model.Pod{},
		}
		alike := func(other *model.Object) bool { return maps.Equal(other.Annotations, annotations) }
		if m.WantsSidecar(inv, pod) && len(pods) < mostStartProbes && !slices.ContainsFunc(pods, alike) {
			pods = append(pods, pod)
		}
	}
	for _, o := range inv.In(namespace) {
		if o.Workload != nil && m.PartOf(inv, o) == nil && m.WantsSidecar(inv, o.Workload.Template) {
			add(o.Workload.Template.Labels, o.Workload.Template.Annotations)
		}
	}
	if len(pods) == 0 {
		add(nil, nil)
	}
	if len(pods) == 0 && asks {
		add(literal(m.Profile.Injection.Probe.Labels), literal(m.Profile.Injection.Probe.Annotations))
	}
	return pods
}

// Unstartable reports the namespaces in which admission refuses a pod for the sake of what the injector adds.
func Unstartable(inv *cleanup.Inventory, m *cleanup.Mesh) (findings model.Findings) {
	for _, p := range inv.Probes {
		if p.Kind != model.ProbeStart || len(p.Answers) == 0 {
			continue
		}
		answer, ns := p.Answers[0], model.NamespaceRef(p.Object.Namespace)
		words, name := refuser(answer.Error)
		// A LimitRange names no container, but the dry-run pod's own asks for next to nothing.
		blamesProxy := wasInjected(m, answer) || strings.HasPrefix(words, "maximum")
		if words == "" || !blamesProxy {
			continue
		}
		f := model.Finding{Code: model.AdmissionRefused, Severity: model.Error, Object: ns}
		if quota := inv.Get(model.Key{Type: "ResourceQuota", Namespace: ns.Name, Name: name}); quota != nil {
			f.Object, words = quota.Ref, quota.String()
		}
		f.Message = fmt.Sprintf("Meshed pods cannot start in namespace %s, because %s refuses what the injector "+
			"adds. The answer to a dry run: %s", ns.Name, words, answer.Error)
		if !slices.ContainsFunc(findings, func(known model.Finding) bool { return known.Object == f.Object }) {
			findings = append(findings,
				f.Advised("Make the proxy comply, through the chart's values or by annotation, or relax that rule."))
		}
	}
	return findings
}
