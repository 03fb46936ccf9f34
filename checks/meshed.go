package checks

import (
	"fmt"
	"slices"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/model"
)

// MeshedWorkloads reports the applications that would lose their control plane.
func MeshedWorkloads(inv *cleanup.Inventory, r *cleanup.Removal, workloads []*cleanup.Workload) model.Findings {
	var findings model.Findings
	keep := choice("go on, and leave their proxies without a control plane", "--workloads", "keep")
	for _, w := range workloads {
		f := model.Finding{
			Code: model.MeshedWorkload, Severity: model.Blocker, Object: w.Ref,
			Message: fmt.Sprintf("%s has %s in the mesh.", w.Ref, prose.Count(len(w.Pods), "pod")),
		}
		why, remedy := whyNotUnmesh(r.Scope.Mesh, w)
		switch {
		case r.Choices.Workloads == cleanup.Keep:
			f.Severity = model.Warning
			f = f.Advised("Remove its opt-in and restart it soon: its proxies stop working when their " +
				"certificates expire.")
		case r.Scope.Partial:
			f = advised(f, howToMove(r.Scope, r.Scope.Mesh.PartOf(inv, w.Pods[0])))
			f = offer(f, keep)
		case why != "":
			f.Message = f.Message + " It cannot be unmeshed: " + why + "."
			f = advised(f, remedy)
			f = offer(f, keep)
		case r.Choices.Workloads == cleanup.Unmesh:
			f.Severity, f.Message = model.Warning, f.Message+" It leaves the mesh first."
		default:
			f = offer(f, choice("take them out of the mesh first", "--workloads", "unmesh"), keep)
		}
		findings = append(findings, f)
	}
	return findings
}

func whyNotUnmesh(m *cleanup.Mesh, w *cleanup.Workload) (why string, remedy model.Advice) {
	marks := m.Profile.Injection.OptIn
	if ambient := m.Profile.Injection.Ambient; ambient != nil && !w.HasSidecar(m) {
		marks = ambient.OptIn
	} else if why, remedy := w.WhyUnrollable(m, true); why != "" {
		return why, remedy
	}
	if w.Object == nil || w.Object.Workload == nil {
		return "", model.Advice{}
	}
	labels, _ := cleanup.MarksOn(marks, w.Object.Workload.Template)
	for _, label := range labels {
		if slices.Contains(w.Object.Workload.SelectorKeys, label) {
			return "its selector needs the label " + label, advice("Recreate it without that label.")
		}
	}
	return "", model.Advice{}
}

// StrictPolicies blocks unmeshing while a policy would refuse the workloads that have already left.
func StrictPolicies(inv *cleanup.Inventory, m *cleanup.Mesh, leaving []*cleanup.Workload) model.Findings {
	if len(leaving) == 0 {
		return nil
	}
	affected := m.Homes()
	for _, p := range m.Parts {
		// A gateway is a client too.
		affected = append(affected, p.Namespace)
	}
	for _, w := range leaving {
		affected = append(affected, w.Ref.Namespace)
	}
	var findings model.Findings
	report := func(ref model.Ref) {
		findings = append(findings, offer(model.Finding{
			Code: model.StrictPolicy, Severity: model.Blocker, Object: ref,
			Message: ref.String() + " demands a proxy at both ends, so traffic would fail while workloads " +
				"leave one by one.",
		}.Advised("Relax it first."), model.Allow(model.StrictPolicy, "accept failed requests meanwhile")))
	}
	for _, o := range inv.Objects() {
		if o.Pod != nil || !m.Profile.StrictPolicies.Any(o) {
			continue
		}
		scope := o.Namespace
		if o.Type() == model.TypeNamespace {
			scope = o.Name
		}
		// The policies that a component ships guard only its own pods; its configuration applies to all.
		guardsItself := inv.Definition(o.Type()) != nil && m.PartOf(inv, o) != nil
		if (scope == "" || slices.Contains(affected, scope)) && !guardsItself {
			report(o.Ref)
		}
	}
	for _, w := range leaving {
		if slices.ContainsFunc(w.Pods, m.Profile.StrictPolicies.Any) {
			report(w.Ref)
		}
	}
	return findings
}
