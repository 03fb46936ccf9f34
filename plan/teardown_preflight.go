package plan

import (
	"slices"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/model"
)

func (t *teardown) preflight(going []*model.Object) {
	var releases []*model.Release
	for _, p := range t.r.Parts {
		if p.Release != nil {
			releases = append(releases, p.Release)
		}
	}
	// Users' custom resources have managers of their own, which cannot put them back once the CRD is gone.
	managed := slices.DeleteFunc(slices.Clone(going), func(o *model.Object) bool {
		return t.inv.Root(o) != o || t.inv.Renewed(o) ||
			t.inv.Definition(o.Type()) != nil && t.r.Goes(t.inv.Definition(o.Type()))
	})
	if t.unmeshing {
		managed = append(managed, t.optedIn()...)
	}
	holds := cleanup.Holds(t.inv, going)
	for i, h := range holds {
		// A cloud's controller runs out of sight, and takes minutes over a load balancer.
		// The wait tells whether it is there.
		if ns := t.inv.Namespace(h.Objects[0].Namespace); h.Objects[0].Service != nil && ns != nil &&
			!ns.Terminating() {
			holds[i].Overdue = false
		}
	}
	t.report(t.operated(), checks.StatefulData(t.inv, t.r), checks.VolumeDrivers(t.inv, t.r),
		checks.GitOps(cleanup.ManagersOf(t.inv, managed, releases)),
		checks.TeardownFinalizers(t.r.Scope.Profile(), holds, t.force), checks.Pods(t.inv, t.lingering(going), t.force),
		checks.SharedCRDs(t.inv, t.r), checks.NodeState(t.inv, t.r))
	for _, api := range t.inv.BrokenAPIs() {
		if len(t.r.Namespaces) > 0 && !t.r.Goes(api) {
			t.report(model.Findings{checks.BrokenAPI(t.inv, api, model.Blocker)})
		}
	}
	for _, dead := range cleanup.DeadConversions(t.inv) {
		if slices.ContainsFunc(t.inv.OfType(dead.CRD.CRD.Type), t.r.Goes) {
			t.report(model.Findings{checks.DeadConversion(t.inv, dead, model.Blocker, false)})
		}
	}
}

// operated also honours --allow gitops-managed, with which scripts accept a control plane that another object owns.
func (t *teardown) operated() model.Findings {
	findings := checks.Operated(t.inv, t.r)
	for i, f := range findings {
		if t.allows(model.GitOpsManaged) && f.Object.Type() != model.TypeNamespace &&
			!f.Object.Type().IsRegistration() {
			findings[i].Severity, findings[i].Choices = model.Warning, nil
		}
		// An interrupted teardown has removed the control plane that it recognised.
		if _, resumed := t.setting.Ledgers[t.plan.Subject]; resumed && f.Object.Type().IsRegistration() {
			findings[i].Severity, findings[i].Choices = model.Warning, nil
		}
	}
	return findings
}

func (t *teardown) lingering(objects []*model.Object) []cleanup.LingeringPod {
	return slices.DeleteFunc(cleanup.LingeringPods(t.inv, objects), func(p cleanup.LingeringPod) bool {
		return p.Fault == cleanup.PodInGrace
	})
}

// record notes what a rerun, and the looks that this run takes on its way, need to know.
func (t *teardown) record() {
	scope, ledger, expected := t.r.Scope, &t.plan.Ledger, &t.plan.Expected
	ledger.Done = t.done
	for _, ns := range t.r.Namespaces {
		if slices.Contains(scope.Homes, ns.Name) {
			ledger.Homes = append(ledger.Homes, ns.Target())
		} else {
			ledger.OtherNamespaces = append(ledger.OtherNamespaces, ns.Target())
		}
	}
	own := slices.Clone(t.r.Leftovers)
	for _, p := range t.r.Parts {
		if !p.Foreign {
			own = append(own, p.Objects...)
		}
	}
	for _, o := range own {
		if t.inv.ReleaseOf(o) == nil && (scope.Mesh == nil || !scope.Profile().Runtime.Anywhere.Any(o)) {
			ledger.Claimed = append(ledger.Claimed, o.UID)
		}
		if o.Service != nil {
			expected.Services = append(expected.Services, o.Key())
		}
	}
	expected.Ignore = t.r.Choices.Ignore
	if scope.WholeMesh() {
		expected.Runtime = scope.Profile().Runtime
		expected.Homes = slices.Concat(expected.Homes, scope.Homes, scope.Mesh.Homes())
		for _, kept := range t.r.Kept {
			expected.Spared = append(expected.Spared, kept.Object.Key())
		}
	}
}
