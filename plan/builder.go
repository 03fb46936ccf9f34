package plan

import (
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/model"
)

// Setting is what every planner needs to know beside the cluster.
type Setting struct {
	Profiles      []*model.Profile
	LockNamespace string
	Allow         []model.Code
	// RecordKind is the kind in which a new Helm release is recorded: "Secret", which is the default, or "ConfigMap".
	RecordKind string
	// Ledgers holds what interrupted runs of the same command recorded, by subject.
	Ledgers map[string]Ledger
	Waves   Waves
}

// after is a set of step IDs that must be done first.
type after []string

type builder struct {
	inv     *cleanup.Inventory
	setting Setting
	plan    *Plan
	ids     map[string]bool
	saved   map[string]bool
	named   map[string]*cleanup.Mesh
	// unawaited holds the UIDs of the workloads whose rollout nothing waits for.
	unawaited map[string]bool
	// pruning is set if a teardown is part of a deployment, whose own guards see what it gives up.
	pruning bool
}

func newBuilder(inv *cleanup.Inventory, setting Setting, subject string) *builder {
	return &builder{
		inv: inv, setting: setting, plan: &Plan{Subject: subject}, ids: map[string]bool{}, saved: map[string]bool{},
		named: map[string]*cleanup.Mesh{}, unawaited: map[string]bool{},
	}
}

func stepID(action Action, component string, object model.Ref) string {
	if object.Name == "" {
		return string(action) + ":" + component
	}
	return fmt.Sprintf("%s:%s/%s", action, object.Type(), object.Path())
}

// add appends a step. A step can only follow steps that are there already, so the graph has no cycle.
func (b *builder) add(step Step, prior after) after {
	if step.ID == "" {
		step.ID = stepID(step.Action, step.Component, step.Object)
	}
	for n, base := 2, step.ID; b.ids[step.ID]; n++ {
		step.ID = fmt.Sprintf("%s#%d", base, n)
	}
	b.ids[step.ID] = true
	step.After = append([]string{}, prior...)
	step.State = Pending
	slices.Sort(step.After)
	step.After = slices.Compact(step.After)
	b.plan.Steps = append(b.plan.Steps, step)
	return after{step.ID}
}

func on(action Action, o *model.Object, component, reason string) Step {
	return Step{Action: action, Object: o.Ref, UID: o.UID, Component: component, Reason: reason}
}

func (b *builder) report(findings ...model.Findings) {
	b.plan.Findings = append(b.plan.Findings, slices.Concat(findings...)...)
}

// save puts objects into the backup.
func (b *builder) save(objects ...*model.Object) {
	for _, o := range objects {
		if !b.saved[o.UID] {
			b.saved[o.UID] = true
			b.plan.Backup = append(b.plan.Backup, o.Target())
		}
	}
}

// affect saves objects, and makes a saved plan stale if one is replaced.
func (b *builder) affect(objects ...*model.Object) {
	b.save(objects...)
	b.plan.Affected = append(b.plan.Affected, model.Targets(objects)...)
}

func (b *builder) allows(code model.Code) bool { return slices.Contains(b.setting.Allow, code) }

func (b *builder) finish() *Plan {
	b.plan.Findings.Accept(b.setting.Allow)
	b.plan.Findings.Sort()
	return b.plan
}

// lockCalls are the writes of the lock and the run record, which webhooks can refuse like any other.
func (b *builder) lockCalls() []cleanup.Call {
	var calls []cleanup.Call
	for _, ref := range []model.Ref{
		{APIVersion: "coordination.k8s.io/v1", Kind: "Lease", Namespace: b.setting.LockNamespace, Name: "meshctl"},
		{APIVersion: "v1", Kind: "ConfigMap", Namespace: b.setting.LockNamespace, Name: "meshctl"},
	} {
		o := &model.Object{Ref: ref}
		calls = slices.Concat(calls, callsOn("CREATE", o), callsOn("UPDATE", o), callsOn("DELETE", o))
	}
	return calls
}

// beforeLock is the trigger for removing a failing webhook: before the lock if it would refuse the lock.
func (b *builder) beforeLock(configuration *model.Object) Trigger {
	for _, hook := range b.inv.Refusers(b.lockCalls()) {
		if hook.Configuration == configuration {
			return BeforeLock
		}
	}
	return ""
}

func callsOn(operation admissionv1.OperationType, objects ...*model.Object) []cleanup.Call {
	calls := make([]cleanup.Call, len(objects))
	for i, o := range objects {
		calls[i] = cleanup.Call{Operation: operation, Object: o}
	}
	return calls
}

// split divides objects into those that pass the test and the rest.
func split(objects []*model.Object, test func(*model.Object) bool) (passed, rest []*model.Object) {
	for _, o := range objects {
		if test(o) {
			passed = append(passed, o)
		} else {
			rest = append(rest, o)
		}
	}
	return passed, rest
}

// suspect notes the webhooks to probe, leaving out those that the plan removes or replaces.
func (b *builder) suspect(calls []cleanup.Call, handled func(cleanup.Interceptor) bool) {
	b.plan.Suspects = append(b.plan.Suspects, slices.DeleteFunc(b.inv.Gatekeepers(calls), handled)...)
}
