package plan

import (
	"fmt"
	"slices"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/model"
)

const (
	preDelete  = "pre-delete"
	postDelete = "post-delete"
)

// hookIndexes returns the positions of a part's hooks for an event, in the order in which they run.
func (t *teardown) hookIndexes(p *cleanup.Part, event string) []int {
	// An uninstall that kept its history has run its hooks already.
	if p.Release == nil || t.noHooks || p.Release.Status == "uninstalled" {
		return nil
	}
	var indexes []int
	for i, hook := range p.Release.Hooks {
		if slices.Contains(hook.Events, event) {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

// hooks runs a release's hooks one after another, then deletes the objects that they were made of.
func (t *teardown) hooks(p *cleanup.Part, event string, prior after) after {
	indexes := t.hookIndexes(p, event)
	if len(indexes) == 0 {
		return prior
	}
	clearing := Step{
		ID: fmt.Sprintf("%s:%s/%s", ClearHooks, p.Release.Path(), event), Action: ClearHooks, Component: p.Name,
		Reason: event + " hooks leave nothing behind", Release: p.Release.Path(),
	}
	// Hooks that ran for an earlier release of this name have not run for this one.
	if slices.Contains(t.done, clearing.ID) && (t.began.IsZero() || !(Ledger{Began: t.began}).predates(p)) {
		return prior
	}
	if hook, victim := t.destroyedByHooks(p, indexes); victim != nil {
		t.report(model.Findings{{
			Code: model.SkippedHook, Severity: model.Info, Object: hook,
			Message: fmt.Sprintf("The %s hooks of release %s would delete or overwrite %s, which stays. "+
				"The plan does their other work itself.", event, p.Release.Path(), victim.Ref),
		}})
		return prior
	}
	if hook, why := t.whyHooksCannotRun(p, event, indexes); why != "" {
		t.report(model.Findings{{
			Code: model.SkippedHook, Severity: model.Warning, Object: hook,
			Message: fmt.Sprintf("The %s hooks of release %s are skipped: %s.", event, p.Release.Path(), why),
		}})
		return prior
	}
	for _, i := range indexes {
		hook := p.Release.Hooks[i]
		step := Step{
			Action: RunHook, Object: hook.Ref, Component: p.Name, Reason: event + " hook",
			Release: p.Release.Path(), Index: i,
		}
		if leftover := t.inv.Get(hook.Key()); leftover != nil {
			step.UID = leftover.UID
		}
		prior = t.add(step, prior)
		clearing.Targets = append(clearing.Targets, model.Target{Ref: hook.Ref})
		clearing.PodsOf = append(clearing.PodsOf, hook.Key())
	}
	return t.add(clearing, prior)
}

// destroyedByHooks finds an object that is to stay, and the hook that would not let it.
func (t *teardown) destroyedByHooks(p *cleanup.Part, indexes []int) (model.Ref, *model.Object) {
	profile := t.r.Scope.Profile()
	if profile == nil || p.Foreign {
		return model.Ref{}, nil
	}
	for _, need := range profile.Hooks {
		at := slices.IndexFunc(indexes, func(i int) bool { return need.Hook.Matches(p.Release.Hooks[i].Name) })
		for _, o := range t.inv.Objects() {
			if at >= 0 && !t.r.Goes(o) && (o.Namespace == "" || o.Namespace == p.Namespace) && need.Destroys.Any(o) {
				return p.Release.Hooks[indexes[at]].Ref, o
			}
		}
	}
	return model.Ref{}, nil
}

func (t *teardown) whyHooksCannotRun(p *cleanup.Part, event string, indexes []int) (model.Ref, string) {
	for _, i := range indexes {
		hook := p.Release.Hooks[i]
		if hook.Name == "" {
			return hook.Ref, "one of them is not a single named object"
		}
		if p.WrapsOthers() && t.r.Choices.Foreign != cleanup.Delete {
			return hook.Ref, "they may act on the other software that the release ships"
		}
		if ns := t.inv.Namespace(hook.Namespace); hook.Namespace != "" && (ns == nil || ns.Terminating()) {
			return hook.Ref, "nothing can be created in namespace " + hook.Namespace + " any more"
		}
		if _, served := t.inv.Resources[hook.Type()]; !served {
			return hook.Ref, "the cluster no longer serves " + hook.Kind
		}
		if existing := t.inv.Get(hook.Key()); existing != nil && !t.r.Goes(existing) {
			return hook.Ref, hook.String() + " exists and is to stay"
		}
		profile := t.r.Scope.Profile()
		if profile == nil || p.Foreign || event != preDelete {
			continue
		}
		for _, need := range profile.Hooks {
			there := slices.ContainsFunc(t.inv.Objects(), func(o *model.Object) bool {
				return need.Expects.Matches(o) && !t.planned[o]
			})
			if need.Hook.Matches(hook.Name) && !there {
				return hook.Ref, "what they would remove is already gone by then, and they would fail on that"
			}
		}
	}
	return model.Ref{}, ""
}

func (t *teardown) hookCalls() []cleanup.Call {
	var calls []cleanup.Call
	for _, p := range t.parts {
		for _, i := range slices.Concat(t.hookIndexes(p, preDelete), t.hookIndexes(p, postDelete)) {
			hook := &model.Object{Ref: p.Release.Hooks[i].Ref}
			calls = append(calls, callsOn("CREATE", hook)...)
			if hook.Type().RunsPods() {
				calls = append(calls, callsOn("CREATE",
					&model.Object{
						Ref: model.Ref{APIVersion: "v1", Kind: "Pod", Namespace: hook.Namespace, Name: hook.Name},
					})...)
			}
		}
	}
	return calls
}
