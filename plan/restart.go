package plan

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/model"
)

// RestartRequest asks for the workloads whose proxy is missing or outdated to be rolled.
type RestartRequest struct {
	Mesh string `json:"mesh,omitempty"`
	// Namespace, if set, limits the restart to the workloads in it, unless it is the control plane's.
	Namespace string `json:"namespace,omitempty"`
	// Namespaces are more of those, and Exclude are left out. Only Exclude may hold *.
	Namespaces []string `json:"namespaces,omitempty"`
	Exclude    []string `json:"exclude,omitempty"`
	// Selector, unless empty, must match the labels of a workload or of its pods.
	Selector    string `json:"selector,omitempty"`
	MaxParallel int    `json:"maxParallel,omitempty"`
	// Settings also rolls the workloads with pods from before their control plane's release last changed.
	Settings bool `json:"settings,omitempty"`
}

// Chosen lists the namespaces that the request names.
func (req RestartRequest) Chosen() []string {
	return slices.DeleteFunc(append([]string{req.Namespace}, req.Namespaces...),
		func(name string) bool { return name == "" })
}

// leavesOut reports whether the request is not about a namespace.
func (req RestartRequest) leavesOut(m *cleanup.Mesh, namespace string) bool {
	chosen := req.Chosen()
	whole := len(chosen) == 0 || len(chosen) == 1 && slices.Contains(planeNamespaces(m), chosen[0])
	return !whole && !slices.Contains(chosen, namespace) ||
		slices.ContainsFunc(req.Exclude, func(pattern string) bool { return model.Pattern(pattern).Matches(namespace) })
}

// passesOver reports whether it is not about a workload. A selector that cannot be read selects none.
func (req RestartRequest) passesOver(m *cleanup.Mesh, w *cleanup.Workload) bool {
	selector, err := labels.Parse(req.Selector)
	marks := w.Pods[0].Labels
	if w.Object != nil {
		marks = labels.Merge(marks, w.Object.Labels)
	}
	return req.leavesOut(m, w.Ref.Namespace) || err != nil || !selector.Matches(labels.Set(marks))
}

// Restart plans the rollouts, from a snapshot that includes probes of the mesh's injectors. The mesh may be nil.
func Restart(inv *cleanup.Inventory, m *cleanup.Mesh, req RestartRequest, setting Setting) *Plan {
	if m == nil || len(m.ControlPlanes()) == 0 {
		b := newBuilder(inv, setting, req.Mesh)
		b.plan.Title, b.plan.Notes = "Restart", []string{"No such control plane is installed."}
		b.report(checks.Gaps(inv, model.Blocker, model.TypeSecret, model.TypeDeployment))
		return b.finish()
	}
	b := newBuilder(inv, setting, m.Profile.Name)
	b.plan.Title = "Restart the workloads of " + m.Profile.Name
	if len(m.ControlPlanes()) == 1 {
		b.plan.Title += " " + m.Version()
	}
	b.report(checks.Gaps(inv, model.Blocker, model.TypePod, model.TypeNamespace, model.TypeMutatingWebhooks,
		model.TypeDisruptionBudget))
	b.report(slices.DeleteFunc(checks.IgnoredRevisions(inv, m), func(f model.Finding) bool {
		return req.leavesOut(m, f.Object.Name)
	}))
	drifts := slices.DeleteFunc(checks.Drifts(inv, m, checks.Upcoming{LatestSettings: req.Settings}),
		func(d checks.Drift) bool {
			return req.passesOver(m, d.Workload)
		})
	reloaded := b.reloads(m, slices.DeleteFunc(checks.Lags(inv, m, nil), func(lag checks.Lag) bool {
		return req.passesOver(m, lag.Workload)
	}), nil)
	rolls := b.restarts(m, drifts)
	if len(rolls) == 0 {
		// A killed run may have started the last rollout without seeing it end.
		b.resumeWaves(m, nil, reloaded)
		return b.finish()
	}
	_, notes := checks.Injection(inv, m)
	b.report(b.injectionFaults(m), checks.DoubleInjection(inv, findMeshes(inv, setting.Profiles), model.Warning))
	b.plan.Notes = append(b.plan.Notes, notes...)
	b.roll(rolls, req.MaxParallel, b.resumeWaves(m, rolls, reloaded))
	return b.finish()
}

// injectionFaults blocks a restart past a failing injector, which would take pods out of the mesh.
func (b *builder) injectionFaults(m *cleanup.Mesh) model.Findings {
	proof, _ := checks.Injection(b.inv, m)
	webhooks := checks.Webhooks(b.inv, m, m.Injectors(b.inv))
	isMild := func(f model.Finding) bool { return f.Severity != model.Error }
	faults := slices.Concat(proof, slices.DeleteFunc(webhooks, isMild))
	for i, f := range faults {
		if f.Severity = model.Blocker; f.Code == model.Unverified {
			f = f.Advised("").Offering(model.Allow(model.Unverified, "restart without that proof"))
		}
		faults[i] = f
	}
	return faults
}

// restarts reports the drifts, and returns a step for each that a rollout cures.
func (b *builder) restarts(m *cleanup.Mesh, drifts []checks.Drift) []Step {
	var rolls []Step
	var calls []cleanup.Call
	for i, f := range checks.DataPlane(m, drifts) {
		d := drifts[i]
		if f.Severity == model.Error {
			f.Severity = model.Warning
		}
		if why, _ := d.WhyUnrollable(m, false); why == "" && d.Curable {
			step := on(Roll, d.Object, workloadsComponent, d.Why)
			step.Mesh = m.Profile.Name
			step.Proxy = &ProxyGoal{Present: true, Version: d.Version}
			step.Targets = b.budgetsOf(d.Workload)
			f.Severity = model.Info
			f = f.Advised("")
			rolls = append(rolls, step)
			calls = append(calls, rollCalls(d.Workload)...)
			if !b.inv.Serving(d.Ref.Key()) && m.PartOf(b.inv, d.Object) == nil &&
				!slices.Contains(b.setting.Waves.Harmed, d.Object.UID) &&
				!slices.Contains(b.setting.Ledgers[b.plan.Subject].Rolling, d.Object.UID) {
				b.unawaited[step.UID], rolls[len(rolls)-1].Targets = true, nil
				b.report(model.Findings{model.Finding{
					Code: model.WorkloadUnready, Severity: model.Warning, Object: d.Ref,
					Message: d.Ref.String() + " has no ready pod already. It is restarted, and not waited for.",
				}.Advised("Look at it afterwards: it may keep its old proxy for as long as it is broken.")})
			}
		}
		b.report(model.Findings{f})
	}
	own := func(hook cleanup.Interceptor) bool { return m.PartOf(b.inv, hook.Configuration) != nil }
	b.report(checks.Refusers(b.inv, slices.DeleteFunc(b.inv.Refusers(calls), own)))
	b.suspect(calls, own)
	b.dryRunRolls(m, rolls)
	return rolls
}

// reloads rolls, one at a time, the mesh's own workloads that lack their settings.
func (b *builder) reloads(m *cleanup.Mesh, lags []checks.Lag, prior after) after {
	var rolls []Step
	for i, f := range checks.NotInForce(m, lags) {
		if lag := lags[i]; lag.Object.Workload.Frozen == "" {
			step := on(Roll, lag.Object, workloadsComponent, "it reads "+lag.Source.String()+" when it starts")
			step.Mesh, step.Proxy = m.Profile.Name, &ProxyGoal{Present: lag.HasSidecar(m)}
			step.Targets = b.budgetsOf(lag.Workload)
			rolls, f.Severity = append(rolls, step), model.Info
			f = f.Advised("")
		}
		b.report(model.Findings{f})
	}
	b.dryRunRolls(m, rolls)
	return b.roll(rolls, 1, prior)
}

// budgetsOf returns the budgets that cover a workload, and warns of one that would never open.
// Budgets do not hold a rolling update.
func (b *builder) budgetsOf(w *cleanup.Workload) (budgets []model.Target) {
	if b.setting.Waves.Returning &&
		slices.ContainsFunc(w.Pods, func(pod *model.Object) bool { return !pod.Pod.Ready }) {
		return nil
	}
	for _, o := range b.inv.OfType(model.TypeDisruptionBudget) {
		if o.Namespace != w.Ref.Namespace || o.Budget.Selector == nil ||
			!cleanup.Selects(o.Budget.Selector, w.Pods[0].Labels) {
			continue
		}
		budgets = append(budgets, o.Target())
		if o.Budget.Allowed == 0 && o.Budget.Unhealthy <= 0 {
			b.report(model.Findings{{
				Code: model.DisruptionBudget, Severity: model.Warning, Object: o.Ref, Related: []model.Ref{w.Ref},
				Message: fmt.Sprintf("%s allows no disruption although all its pods are healthy, "+
					"so waiting would not help. %s is rolled by its own update strategy.", o.Ref, w.Ref),
			}})
		}
	}
	return budgets
}
