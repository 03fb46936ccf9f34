package plan

import (
	"fmt"
	"slices"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/model"
)

// Saved is one object of a backup.
type Saved struct {
	*model.Object
	// Index is its place in the backup.
	Index int
	// Differs is set if an object of its name exists, and lacks something that the saved one has.
	Differs bool
	// Edit is the step that changed it, if the run did not delete it.
	Edit *Step
}

// RestoreRequest is a backup, compared with the cluster.
type RestoreRequest struct {
	// ID tells this backup from others, Title says what run made it, and Foreign names its cluster if that is another.
	ID, Title, Foreign string
	// Installs are the releases that the run brought, as "namespace/name".
	Installs []string
	// Continues names the backup of an earlier attempt, if that holds part of what the run changed.
	Continues string
	// Saved holds one entry for each name.
	Saved []Saved
}

type restoration struct {
	*builder
	// past is the cluster as the backup has it, with what still exists around it.
	past   *cleanup.Inventory
	meshes []*cleanup.Mesh
	saved  map[string]Saved
}

// Restore plans to bring back what a run deleted or changed.
func Restore(inv *cleanup.Inventory, req RestoreRequest, setting Setting) *Plan {
	r := &restoration{builder: newBuilder(inv, setting, req.ID), saved: map[string]Saved{}}
	r.plan.Title = fmt.Sprintf("Restore what %q changed", req.Title)
	past := &model.Snapshot{Resources: inv.Resources, APIVersions: inv.APIVersions}
	objects := slices.Clone(inv.Objects())
	var types []model.Type
	for _, s := range req.Saved {
		objects, types, r.saved[s.UID] = append(objects, s.Object), append(types, s.Type()), s
	}
	past.Index(objects)
	r.past = cleanup.NewInventory(past)
	r.meshes = findMeshes(r.past, setting.Profiles)
	r.report(checks.Gaps(inv, model.Blocker, types...))
	if req.Foreign != "" {
		r.report(model.Findings{checks.RestoreConflict(model.NamespaceRef("kube-system"), "The backup is of another cluster, "+req.Foreign+".")})
	}
	for _, m := range findMeshes(inv, setting.Profiles) {
		r.report(checks.NewReleases(m, req.Installs))
	}
	r.report(checks.PartialBackup(req.Continues))
	var layered [layers][]Saved
	var edited []Saved
	for _, s := range req.Saved {
		switch live := inv.Get(s.Key()); {
		case r.leftOut(s):
		case live != nil && live.UID == s.UID && s.Edit != nil:
			edited = append(edited, s)
		default:
			layered[r.layerOf(s.Object)] = append(layered[r.layerOf(s.Object)], s)
		}
	}
	prior := slices.Concat(r.namespacesFor(req.Saved), r.dropLaterRevisions(req.Saved))
	for layer, members := range layered {
		if layer == layerRecords {
			prior = r.undoEdits(edited, prior)
		}
		prior = r.layer(layer, members, prior)
	}
	if len(r.plan.Steps) > 0 {
		r.add(Step{Action: Probe, Component: "verify", Reason: "what came back must be healthy"}, prior)
	}
	return r.finish()
}

// namespacesFor creates the namespaces that objects need and that the backup does not hold.
func (r *restoration) namespacesFor(saved []Saved) (created after) {
	for _, s := range saved {
		ns := model.NamespaceRef(s.Namespace)
		if live := r.inv.Get(ns.Key()); live != nil && live.Terminating() {
			r.report(model.Findings{checks.Terminating(live)})
		} else if s.Namespace != "" && r.past.Get(ns.Key()) == nil && !r.leftOut(s) && !r.ids[stepID(CreateNamespace, "", ns)] {
			created = append(created, r.add(Step{Action: CreateNamespace, Object: ns, Component: layerNames[layerNamespaces], Reason: "saved objects live in it"}, nil)...)
		}
	}
	return created
}

func (r *restoration) layer(layer int, members []Saved, prior after) after {
	done := slices.Clone(prior)
	var usable []model.Ref
	_, resumed := r.setting.Ledgers[r.plan.Subject]
	steps := map[string]after{}
	var add func(s Saved) after
	add = func(s Saved) after {
		if added, seen := steps[s.UID]; seen {
			return added
		}
		steps[s.UID] = nil
		needs := slices.Clone(prior)
		// A controller would delete what comes back ahead of its parent, such as a token ahead of its account.
		for _, owner := range r.past.Parents(s.Object) {
			if parent, isSaved := r.saved[owner.UID]; isSaved && slices.ContainsFunc(members, func(m Saved) bool { return m.UID == owner.UID }) {
				needs = append(needs, add(parent)...)
			}
		}
		steps[s.UID] = r.bringBack(s, layerNames[layer], needs)
		return steps[s.UID]
	}
	for _, s := range members {
		added := add(s)
		// What was an orphan when it was saved comes back as one, and will never answer.
		orphan := slices.ContainsFunc(s.Backends(), func(b model.Backend) bool { return r.past.Get(b.Key()) == nil })
		if done = append(done, added...); (len(added) > 0 || resumed) && !orphan && s.Service == nil {
			usable = append(usable, s.Ref)
			for _, b := range s.Backends() {
				usable = append(usable, r.past.Get(b.Key()).Ref)
			}
		}
	}
	if done = r.awaitReplaced(layerNames[layer], usable, "", done); len(done) <= max(len(prior), 1) {
		return done
	}
	// One step stands for the layer, so that the next need not name all of its members.
	return r.add(Step{Action: WaitReady, Component: layerNames[layer], Reason: "the layer is complete"}, done)
}

func (r *restoration) bringBack(s Saved, component string, prior after) after {
	step := Step{Action: Create, Object: s.Ref, Component: component, Reason: "it is in the backup and not in the cluster", Index: s.Index}
	live := r.inv.Get(s.Key())
	if _, served := r.inv.Resources[s.Type()]; !served && r.past.Definition(s.Type()) == nil {
		r.report(checks.NotRestorable(s.Object, "the cluster no longer serves its kind", ""))
		return nil
	}
	switch {
	case live == nil:
		r.report(checks.BeyondBackup(r.inv, s.Object))
		return r.add(step, prior)
	case live.Terminating():
		r.report(model.Findings{checks.Terminating(live)})
	case s.Differs:
		r.report(model.Findings{checks.RestoreConflict(s.Ref, s.String()+" exists, and differs from its copy in the backup.")})
		step.Action, step.UID, step.Reason = Replace, live.UID, "it differs from the backup"
		r.stake(live)
		return r.add(step, prior)
	}
	return nil
}

// undoEdits puts back the marks and webhook entries that the run removed, then rolls what it had taken out of the mesh.
func (r *restoration) undoEdits(edited []Saved, prior after) after {
	marked := slices.Clone(prior)
	var rolls []Step
	for _, s := range edited {
		live, step := r.inv.Get(s.Key()), *s.Edit
		step.ID, step.When, step.Missing, step.Targets, step.Index = "", "", nil, nil, s.Index
		step.Component, step.Reason = "opt-ins and entries", "the run removed them"
		if step.Action == Roll && !step.Proxy.Present {
			if r.lacksProxy(step.Mesh, live) {
				step.Component, step.Reason, step.Proxy = "back into the mesh", "it goes back into the mesh", &ProxyGoal{Present: true}
				rolls = append(rolls, step)
			}
		} else if step.Action = Replace; s.Differs && s.Edit.Action != Roll {
			r.stake(live)
			marked = append(marked, r.add(step, prior)...)
		}
	}
	return r.roll(rolls, defaultMaxParallel, marked)
}

func (r *restoration) lacksProxy(mesh string, workload *model.Object) bool {
	i := slices.IndexFunc(r.meshes, func(m *cleanup.Mesh) bool { return m.Profile.Name == mesh })
	return i >= 0 && slices.ContainsFunc(r.inv.PodsOf(workload.Key()), func(pod *model.Object) bool { return !r.meshes[i].Meshed(pod) })
}
