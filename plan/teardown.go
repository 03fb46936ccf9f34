package plan

import (
	"slices"
	"time"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/model"
)

// teardown orders the deletions of a Removal.
type teardown struct {
	*builder
	r         *cleanup.Removal
	force     checks.Force
	noHooks   bool
	done      []string
	began     time.Time
	unmeshing bool
	leaving   []*cleanup.Workload
	// parts are those that the flags permit to go, in order, with the objects not yet given a step.
	parts     []*cleanup.Part
	leftovers []*model.Object
	deleted   []*model.Object
	planned   map[*model.Object]bool
	collected map[*model.Object]bool
}

func newTeardown(b *builder, r *cleanup.Removal, force checks.Force) *teardown {
	t := &teardown{
		builder: b, r: r, force: force, leftovers: slices.Clone(r.Leftovers), planned: map[*model.Object]bool{},
	}
	t.collected = map[*model.Object]bool{}
	for _, o := range r.Collected {
		t.collected[o] = true
	}
	for _, group := range r.Foreign {
		for _, o := range group.Objects {
			t.collected[o] = t.collected[o] && r.Choices.Foreign == cleanup.Delete
		}
	}
	for _, p := range r.Parts {
		if !p.Foreign || r.Choices.Foreign == cleanup.Delete {
			part := *p
			t.parts = append(t.parts, &part)
		}
	}
	t.parts = orderParts(r.Scope.Profile(), t.parts)
	return t
}

// build adds the findings that follow from the deletions, and the steps.
func (t *teardown) build(prior after) {
	t.plan.Kept = append(t.plan.Kept, t.r.Kept...)
	for _, kept := range t.r.Kept {
		if o := t.inv.Get(kept.Object.Key()); o.Terminating() {
			f := checks.Terminating(o)
			f.Severity = model.Warning
			t.report(model.Findings{f})
		}
	}
	going := t.r.Going()
	if len(going) == 0 {
		return
	}
	t.save(going...)
	t.affect(slices.Concat(t.r.Affected(), t.r.Trimmed)...)
	t.record()
	t.preflight(going)

	t.dryRunDeletions(going)
	// A hook may refuse, so only what would keep it from running goes before it.
	early := slices.Concat(t.lockCalls(), t.hookCalls(), t.unmeshCalls())
	late := t.deletionCalls(going)
	t.guardCalls(slices.Concat(late, early))
	prior = t.failingWebhooks(early, prior)
	if t.unmeshing {
		prior = t.unmesh(prior)
	}
	for _, p := range t.parts {
		prior = t.hooks(p, preDelete, prior)
	}
	prior = t.trim(t.r.Trimmed, t.failingWebhooks(late, prior))
	resources := t.customResources()
	if !t.federated() {
		prior = t.stage("custom resources", "custom resources", "its controller still runs", resources, nil, prior)
		resources = nil
	}
	crds := t.take(func(o *model.Object) bool { return o.CRD != nil })
	plugins := checks.Plugins(t.r)
	bundled := t.take(func(o *model.Object) bool { return slices.Contains(plugins, o) }, model.RoleControlPlane)
	prior = t.releaseStaying(t.components(bundled, prior))
	prior = t.stage("custom resources",
		"custom resources", "nothing refuses that, or syncs it again", resources, nil, prior)
	prior = t.sweep(prior)
	prior = t.stage("CRDs", "CRDs", "their instances are gone", crds, nil, prior)
	prior = t.disownShared(prior)
	prior = t.finishReleases(prior)
	prior = t.namespaces(prior)
	t.add(Step{
		Action: Verify, Component: "verify", Reason: "a fresh look confirms that nothing is left",
		Targets: model.Targets(t.deleted),
	}, prior)
}

// take removes the objects that pass the test from the parts, or from those with the given roles, and returns them.
func (t *teardown) take(test func(*model.Object) bool, roles ...model.ComponentRole) []*model.Object {
	var taken, passed []*model.Object
	for _, p := range t.parts {
		if len(roles) == 0 || slices.Contains(roles, p.Role()) {
			passed, p.Objects = split(p.Objects, test)
			taken = append(taken, passed...)
		}
	}
	if len(roles) == 0 {
		passed, t.leftovers = split(t.leftovers, test)
		taken = append(taken, passed...)
	}
	return taken
}

// federated reports whether the control plane gets its resources from another.
// It refuses their deletion, and would sync them again.
func (t *teardown) federated() bool {
	profile := t.r.Scope.Profile()
	return profile != nil && slices.ContainsFunc(t.r.Parts, func(p *cleanup.Part) bool {
		return slices.ContainsFunc(p.Objects, profile.Federated.Any)
	})
}

// isNetwork reports whether what goes can be the cluster's network, and so serves every pod to its end.
func (t *teardown) isNetwork() bool {
	return t.r.Scope.Mesh != nil && t.r.Scope.Profile().Network != nil
}

// customResources takes those that go.
// They do so while their controllers run, so that finalizers are released and not stripped.
func (t *teardown) customResources() []*model.Object {
	// While workloads stay meshed, the control plane would only make its own resources again, or refuse to let them go.
	renewing := t.r.Choices.Workloads == cleanup.Keep && len(t.r.Meshed()) > 0
	renewing = renewing || t.isNetwork()
	objects := t.take(func(o *model.Object) bool {
		return t.inv.Definition(o.Type()) != nil &&
			(!renewing || len(o.Finalizers) > 0 || !slices.Contains(t.r.Leftovers, o))
	})
	for _, data := range t.r.Data {
		permitted := t.r.Choices.CRDs == cleanup.Delete
		if data.Foreign {
			permitted = t.allows(model.CustomResources) && t.r.Choices.Foreign == cleanup.Delete
		}
		if permitted {
			objects = append(objects, data.Instances...)
		}
	}
	return objects
}

func (t *teardown) sweep(prior after) after {
	prior = t.stage("leftovers", "leftovers", "the control plane that made it has stopped", t.leftovers, nil, prior)
	if len(t.plan.Expected.Services)+len(t.plan.Expected.Homes) == 0 {
		return prior
	}
	return t.add(Step{
		Action: Sweep, Component: "leftovers", Reason: "controllers may have made more before they stopped",
	}, prior)
}

// disownShared removes a departed release's marks, so that nothing deletes or refuses a shared CRD on their account.
func (t *teardown) disownShared(prior after) after {
	done := slices.Clone(prior)
	for _, crd := range t.r.Shared {
		release := t.inv.ReleaseOf(crd)
		if crd.Annotations[model.ReleaseNameAnnotation] == "" ||
			!slices.ContainsFunc(t.parts, func(p *cleanup.Part) bool { return p.Release == release }) {
			continue
		}
		step := on(RemoveMarks, crd, "shared CRDs", "it stays, and its release goes")
		step.Labels = []string{model.ManagedByLabel}
		step.Annotations = []string{model.ReleaseNameAnnotation, model.ReleaseNamespaceAnnotation}
		if profile := t.r.Scope.Profile(); profile != nil {
			labels, annotations := cleanup.MarksOn(profile.OwnershipMarks, crd)
			step.Labels = append(step.Labels, labels...)
			step.Annotations = append(step.Annotations, annotations...)
		}
		t.affect(crd)
		done = append(done, t.add(step, prior)...)
	}
	return done
}

// finishReleases runs the post-delete hooks, then drops the records.
// The newest goes last, since it lists what a rerun must look for.
func (t *teardown) finishReleases(prior after) after {
	hooked := slices.Clone(prior)
	for _, p := range t.parts {
		if !p.Foreign {
			hooked = append(hooked, t.hooks(p, postDelete, prior)...)
		}
	}
	var older, newest []*model.Object
	for _, p := range t.parts {
		if p.Release != nil {
			t.plan.departing = append(t.plan.departing, p.Release)
			last := len(p.Release.Records) - 1
			older = append(older, p.Release.Records[:last]...)
			newest = append(newest, p.Release.Records[last])
		}
	}
	const reason = "everything that it lists is gone"
	prior = t.stage("release records", "older records", reason, older, nil, hooked)
	return t.stage("release records", "records", reason, newest, nil, prior)
}

func (t *teardown) namespaces(prior after) after {
	if len(t.r.Namespaces) == 0 {
		return prior
	}
	const component = "namespaces"
	prior = t.add(Step{
		Action: Recheck, Component: component, Targets: model.Targets(t.r.Namespaces),
		Reason: "nothing foreign may have arrived, and nothing may hold the deletion",
	}, prior)
	for _, ns := range t.r.Namespaces {
		if ns.Terminating() {
			prior = t.add(on(Nudge, ns, component, "its controller may be backing off"), prior)
		}
	}
	return t.stage(component, component, "nothing that stays is in it", t.r.Namespaces, nil, prior)
}
