package plan

import (
	"slices"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/model"
)

func (t *teardown) deletionCalls(going []*model.Object) []cleanup.Call {
	calls := slices.Concat(callsOn("DELETE", going...), callsOn("UPDATE", t.r.Shared...))
	for _, h := range cleanup.Holds(t.inv, going) {
		calls = append(calls, callsOn("UPDATE", h.Objects...)...)
	}
	return calls
}

// guardCalls reports the failing webhooks that stay in the way, and notes those that only a probe can clear.
func (t *teardown) guardCalls(calls []cleanup.Call) {
	t.suspect(calls, func(hook cleanup.Interceptor) bool {
		return t.r.Goes(hook.Configuration) || t.r.BackendGoes(*hook.Webhook.Backend)
	})
	t.report(checks.Refusers(t.inv, slices.DeleteFunc(t.inv.Refusers(calls), func(hook cleanup.Interceptor) bool {
		trimmed := slices.Contains(t.r.Trimmed, hook.Configuration) && t.r.BackendGoes(*hook.Webhook.Backend)
		return t.r.Goes(hook.Configuration) || trimmed || t.removesWebhook(hook)
	})))
}

// failingWebhooks removes, ahead of their turn, the failing webhooks that go anyway and that would refuse one of the
// calls.
func (t *teardown) failingWebhooks(calls []cleanup.Call, prior after) after {
	done := slices.Clone(prior)
	for _, hook := range t.inv.Refusers(calls) {
		o := hook.Configuration
		for range t.take(func(candidate *model.Object) bool { return candidate == o }) {
			step := on(Delete, o, "failing webhooks", "its backend is down, and it would refuse later steps")
			step.When = t.beforeLock(o)
			done = append(done, t.add(step, prior)...)
			t.deleted = append(t.deleted, o)
			t.planned[o] = true
		}
		if slices.Contains(t.r.Trimmed, o) {
			done = append(done, t.trim([]*model.Object{o}, prior)...)
		}
	}
	return done
}

// trim removes from other software's configurations the entries whose Service goes.
func (t *teardown) trim(configurations []*model.Object, prior after) after {
	done := slices.Clone(prior)
	for _, o := range configurations {
		if t.r.Choices.Foreign != cleanup.Delete || t.ids[stepID(RemoveWebhooks, "", o.Ref)] {
			continue
		}
		step := on(RemoveWebhooks, o, "foreign objects", "the Service that these entries call goes")
		step.When = t.beforeLock(o)
		for _, w := range o.Webhooks {
			if w.Backend != nil && t.r.BackendGoes(*w.Backend) {
				step.Names = append(step.Names, w.Name)
			}
		}
		done = append(done, t.add(step, prior)...)
	}
	return done
}

// removesWebhook reports whether an earlier step of the plan takes the webhook away.
func (b *builder) removesWebhook(hook cleanup.Interceptor) bool {
	return slices.ContainsFunc(b.plan.Steps, func(s Step) bool {
		return s.UID == hook.Configuration.UID && slices.Contains(s.Names, hook.Webhook.Name)
	})
}
