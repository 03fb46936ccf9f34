package plan

import (
	"maps"
	"slices"
	"strings"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/model"
)

func (r *repair) removeAPIServices() after {
	needsDiscovery := len(r.revived) > 0 ||
		slices.ContainsFunc(r.hanging, func(o *model.Object) bool { return o.CRD == nil })
	var issued after
	for _, api := range r.inv.BrokenAPIs() {
		if r.taken(api) || !needsDiscovery && !r.everyOrphan {
			continue
		}
		f := checks.BrokenAPI(r.inv, api, model.Blocker)
		if f.Code == model.OrphanedAPIService {
			f.Severity = model.Warning
			f = f.Advised("If another backend should serve this API, point the APIService at it, " +
				"or reinstall it, instead.")
			step := on(Delete, api, "orphans", "its Service no longer exists")
			step.Missing = []model.Key{api.APIService.Backend.Key()}
			r.affect(api)
			issued = append(issued, r.add(step, r.webhookSteps())...)
		} else if home := r.inv.Namespace(api.APIService.Backend.Namespace); home != nil &&
			slices.Contains(r.hanging, home) {
			f.Severity = model.Warning
			f = f.Advised("")
			f.Message = api.String() + " fails, and its Service is about to go with namespace " + home.Name +
				". The repair waits for that, and then plans its removal."
		} else if !needsDiscovery {
			f.Severity = model.Warning
		}
		r.report(model.Findings{f})
	}
	return issued
}

func (r *repair) webhookSteps() after {
	var ids after
	for _, step := range r.plan.Steps {
		if step.Action == RemoveWebhooks {
			ids = append(ids, step.ID)
		}
	}
	return ids
}

// removeWebhooks takes out the entries whose Service is gone, and blocks on those that are only down.
func (r *repair) removeWebhooks(holds []cleanup.Hold) after {
	orphans := map[*model.Object][]cleanup.Interceptor{}
	orphaned := func(hook cleanup.Interceptor) bool {
		b := hook.Webhook.Backend
		return b != nil && r.inv.Absent(b.Key()) && !cleanup.BeingInstalled(r.inv, hook.Configuration, *b)
	}
	calls := r.calls(holds)
	if len(r.hanging)+len(r.revived) > 0 {
		r.suspect(calls, func(hook cleanup.Interceptor) bool { return r.taken(hook.Configuration) })
	}
	for _, hook := range r.inv.Refusers(calls) {
		switch {
		case r.taken(hook.Configuration):
		case !orphaned(hook):
			r.report(checks.Refusers(r.inv, []cleanup.Interceptor{hook}))
		case !r.everyOrphan:
			orphans[hook.Configuration] = append(orphans[hook.Configuration], hook)
		}
	}
	for _, configuration := range r.inv.WebhookConfigurations() {
		for _, w := range configuration.Webhooks {
			if hook := (cleanup.Interceptor{Configuration: configuration, Webhook: w}); r.everyOrphan &&
				orphaned(hook) && !r.taken(configuration) {
				orphans[configuration] = append(orphans[configuration], hook)
			}
		}
	}
	var issued after
	for _, configuration := range slices.SortedFunc(maps.Keys(orphans), model.CompareObjects) {
		step := on(RemoveWebhooks, configuration, "orphans", "their Service no longer exists")
		step.When = r.beforeLock(configuration)
		for _, hook := range orphans[configuration] {
			step.Names = append(step.Names, hook.Webhook.Name)
			step.Missing = append(step.Missing, hook.Webhook.Backend.Key())
			f := checks.DeadWebhook(r.inv, hook, model.Warning)
			f = f.Advised("If it should work, reinstall its backend instead.")
			r.report(model.Findings{f})
		}
		r.affect(configuration)
		issued = append(issued, r.add(step, nil)...)
	}
	return issued
}

// calls are the writes that the deletion and the repair need.
func (r *repair) calls(holds []cleanup.Hold) []cleanup.Call {
	calls := slices.Concat(callsOn("DELETE", r.content...), callsOn("UPDATE", r.hanging...))
	for _, h := range holds {
		calls = append(calls, callsOn("UPDATE", h.Objects...)...)
	}
	for _, o := range r.hanging {
		calls = append(calls, cleanup.Call{Operation: "UPDATE", Object: o, Subresource: "status"},
			cleanup.Call{Operation: "UPDATE", Object: o, Subresource: "finalize"})
		calls = append(calls, callsOn("DELETE", o)...)
	}
	for _, name := range r.revived {
		ns := &model.Object{Ref: model.NamespaceRef(name)}
		calls = slices.Concat(calls, callsOn("CREATE", ns), callsOn("DELETE", ns))
	}
	for _, dead := range r.deadConversions() {
		calls = append(calls, callsOn("UPDATE", dead.CRD)...)
	}
	return slices.Concat(calls, callsOn("DELETE", r.inv.BrokenAPIs()...), r.lockCalls())
}

// deadConversions returns those that hold up this repair.
func (r *repair) deadConversions() []cleanup.DeadConversion {
	return slices.DeleteFunc(cleanup.DeadConversions(r.inv), func(dead cleanup.DeadConversion) bool {
		t := dead.CRD.CRD.Type
		holds := func(o *model.Object) bool {
			_, unread := r.inv.Unread(t, o.Name)
			// One unconvertible object can keep the type's cache empty, and so hold namespaces that have none.
			trouble := o.Fields["status.conditions"]
			blamed := strings.Contains(trouble, "Kind="+t.Kind()+" ") ||
				strings.Contains(trouble, "storage is (re)initializing")
			return o == dead.CRD || o.CRD == nil && (blamed || unread && r.inv.Resources[t].Namespaced)
		}
		return !slices.ContainsFunc(r.hanging, holds) &&
			!slices.ContainsFunc(r.content, func(o *model.Object) bool { return o.Type() == t })
	})
}

func (r *repair) bypassConversions(prior after) after {
	issued := slices.Clone(prior)
	for _, dead := range r.deadConversions() {
		r.report(model.Findings{checks.DeadConversion(r.inv, dead, model.Blocker, true)})
		if dead.State != cleanup.BackendMissing || !r.allows(model.DeadConversionWebhook) {
			continue
		}
		step := on(DisableConversion, dead.CRD, "conversion",
			"its instances cannot be deleted while conversion fails; this affects every namespace")
		step.Missing = []model.Key{dead.CRD.CRD.Conversion.Key()}
		r.affect(dead.CRD)
		r.save(r.inv.OfType(dead.CRD.CRD.Type)...)
		issued = append(issued, r.add(step, prior)...)
	}
	return issued
}
