package plan

import (
	"fmt"
	"maps"
	"slices"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/model"
)

// Saved is one object of a backup.
type Saved struct {
	*model.Object
	// Index is its place in the backup.
	Index int
	// Differs is set if an object of its name exists, and lacks something that the saved one has.
	Differs bool
	// Rolls is set if putting it back replaces the live one's pods, and Certificates are those that it replaces.
	Rolls        bool
	Certificates []model.CertificateChange
	// Edit is the step that changed it, if the run did not delete it.
	Edit *Step
	// Customised is set on an object that a platform makes, if a person has added to it.
	Customised bool
	// Twice is set if the backup also holds another object of this name, which appeared during the run.
	Twice bool
	// Vanished is set if it went without the run's doing, and Overruled if a mark that Edit removed has another value
	// now.
	Vanished, Overruled bool
}

// RestoreRequest is a backup, compared with the cluster.
type RestoreRequest struct {
	// ID tells this backup from others, Title says what run made it, and Foreign names its cluster if that is another.
	ID, Title, Foreign string
	// Mesh is the one that the run was on, if that is known.
	Mesh string
	// Installs are the releases that the run brought, as "namespace/name".
	Installs []string
	// Continues names the backup of an earlier attempt, if that holds part of what the run changed.
	Continues string
	// Saved holds one entry for each name.
	Saved []Saved
	// AsWritten holds the UIDs of the live objects that the run wrote, and that nobody has edited since.
	AsWritten map[string]bool
	// Revisions holds, by release, the last revision that the run wrote.
	Revisions map[string]int
	// Pruned holds the fields of live custom resources that the saved schema of their CRD lacks.
	Pruned map[model.Key][]string
	// Ignore selects the objects to leave out.
	Ignore model.Matches
}

type restoration struct {
	*builder
	req RestoreRequest
	// past is the cluster as the backup has it, with what still exists around it.
	past   *cleanup.Inventory
	meshes []*cleanup.Mesh
	saved  map[string]Saved
	// returning holds the objects that the restore is to bring back.
	returning map[model.Key]Saved
	// written holds the step that brings each object back, and usable the steps after which it works.
	written, usable map[model.Key]after
	// overwritten are the live objects that the restore replaces or deletes.
	overwritten []model.Ref
}

// Restore plans to bring back what a run deleted or changed.
func Restore(inv *cleanup.Inventory, req RestoreRequest, setting Setting) *Plan {
	req.Saved = withoutOwnRevisions(inv, req)
	r := newRestoration(inv, req, setting)
	r.plan.Title = fmt.Sprintf("Restore what %q changed", req.Title)
	for _, m := range findMeshes(inv, setting.Profiles) {
		r.report(checks.NewReleases(m, req.Installs))
	}
	r.report(checks.PartialBackup(req.Continues))
	releases := r.newerReleases()
	layered, edited := r.sortOut(releases)
	prior := slices.Concat(r.createNamespaces(layered), r.dropAdditions(releases))
	for layer, members := range layered {
		if layer == layerRecords {
			r.undoEdits(edited, prior)
			r.addRevisions(releases, prior)
		}
		prior = r.layer(layer, members, prior)
	}
	r.guardCluster()
	r.dryRunWrites()
	r.verify()
	return r.finish()
}

func newRestoration(inv *cleanup.Inventory, req RestoreRequest, setting Setting) *restoration {
	req.Ignore = spellKinds(inv, req.Ignore, req.Saved...)
	r := &restoration{
		builder: newBuilder(inv, setting, req.ID), req: req, saved: map[string]Saved{},
		returning: map[model.Key]Saved{}, written: map[model.Key]after{}, usable: map[model.Key]after{},
	}
	past := &model.Snapshot{Resources: inv.Resources, APIVersions: inv.APIVersions}
	objects, types := slices.Clone(inv.Objects()), map[model.Type]bool{}
	for _, s := range req.Saved {
		objects = append(objects, s.Object)
		types[s.Type()] = true
		r.saved[s.UID] = s
	}
	past.Index(objects)
	r.past = cleanup.NewInventory(past)
	r.meshes = findMeshes(r.past, setting.Profiles)
	r.report(checks.Gaps(inv, model.Blocker, slices.Collect(maps.Keys(types))...))
	return r
}

// guardCluster keeps one cluster's backup from overwriting another's objects on the strength of consent to an ordinary
// conflict.
func (r *restoration) guardCluster() {
	if r.req.Foreign == "" {
		return
	}
	cluster, message := model.NamespaceRef("kube-system"), "The backup is of another cluster, "+r.req.Foreign
	if !r.allows(model.WrongCluster) {
		r.report(model.Findings{checks.RestoreConflict(cluster, message+".")})
	}
	if len(r.overwritten) > 0 {
		r.report(model.Findings{model.Finding{
			Code: model.WrongCluster, Severity: model.Blocker, Object: cluster, Related: r.overwritten,
			Message: message + ", and would overwrite this one's " + prose.Some(r.overwritten, 5) + ".",
			Choices: []model.Choice{
				model.Allow(model.WrongCluster, "overwrite this cluster's objects with the other's"),
			},
		}.Advised("Check the context.")})
	}
}

// overwrite notes that a live object is replaced or deleted. That conflicts unless it is still as the run left it.
func (r *restoration) overwrite(live *model.Object, conflict string) {
	r.affect(live)
	r.overwritten = append(r.overwritten, live.Ref)
	if !r.req.AsWritten[live.UID] {
		r.report(model.Findings{checks.RestoreConflict(live.Ref, conflict)})
	}
}

// addNeeding adds a step that follows prior, and that is held back if one of needs fails.
func (r *restoration) addNeeding(step Step, prior, needs after) after {
	step.Needs = slices.Compact(slices.Sorted(slices.Values(needs)))
	return r.add(step, slices.Concat(prior, needs))
}

// createNamespaces creates the namespaces that objects need and that do not come back themselves.
func (r *restoration) createNamespaces(layered [layers][]Saved) (created after) {
	seen := map[string]bool{"": true}
	for _, s := range slices.Concat(layered[:]...) {
		ns := model.NamespaceRef(s.Namespace)
		if seen[ns.Name] {
			continue
		}
		seen[ns.Name] = true
		_, returns := r.returning[ns.Key()]
		if live := r.inv.Get(ns.Key()); live != nil && live.Terminating() {
			r.report(model.Findings{checks.Terminating(live)})
		} else if live == nil && !returns {
			r.written[ns.Key()] = r.add(Step{
				Action: CreateNamespace, Object: ns, Component: layerNames[layerNamespaces],
				Reason: "saved objects live in it",
			}, nil)
			created = append(created, r.written[ns.Key()]...)
		}
	}
	return created
}

// layer brings back some objects side by side.
// The next layer follows their writes, and only what needs an object awaits it.
func (r *restoration) layer(layer int, members []Saved, prior after) after {
	done, component := slices.Clone(prior), layerNames[layer]
	var add func(s Saved)
	add = func(s Saved) {
		if _, seen := r.written[s.Key()]; seen {
			return
		}
		r.written[s.Key()] = nil
		// A controller would delete what comes back ahead of its parent, such as a token ahead of its account.
		for _, parent := range r.past.Parents(s.Object) {
			if saved, returns := r.returning[parent.Key()]; returns && r.layerOf(parent) == layer {
				add(saved)
			}
		}
		r.written[s.Key()] = r.bringBack(s, component, prior, r.needsOf(s.Object))
		done = append(done, r.written[s.Key()]...)
	}
	for _, s := range members {
		add(s)
	}
	for _, s := range members {
		r.usable[s.Key()] = r.await(s, component, prior)
		if layer == layerNodeAgents {
			done = append(done, r.usable[s.Key()]...)
		}
	}
	if len(done) <= max(len(prior), 1) {
		return done
	}
	// One step stands for the layer, so that the next need not name all of its members.
	return r.add(Step{Action: WaitReady, Component: component, Reason: "the layer is complete"}, done)
}

func (r *restoration) bringBack(s Saved, component string, prior, needs after) after {
	step := Step{
		Action: Create, Object: s.Ref, Component: component, Reason: "it is in the backup and not in the cluster",
		Index: s.Index,
	}
	live := r.inv.Get(s.Key())
	switch {
	case live != nil && live.Terminating():
		r.report(model.Findings{orIgnore(checks.Terminating(live))})
	case r.ofPlatform(s):
		if live != nil && !s.Differs {
			return nil
		} else if live != nil {
			r.affect(live)
			r.overwritten = append(r.overwritten, live.Ref)
		}
		step.Action = Merge
		step.Reason = "the platform makes it again, without what was added to it"
		return r.addNeeding(step, prior, needs)
	case live == nil:
		r.report(checks.BeyondBackup(r.inv, s.Object))
		return r.addNeeding(step, prior, slices.Concat(needs, r.freeVolume(s, nil, component, prior)))
	case s.Differs:
		r.overwrite(live, s.String()+" exists, and differs from its copy in the backup.")
		step.Action, step.UID, step.Reason = Replace, live.UID, "it differs from the backup"
		step.Targets = r.guardPruned(s)
		if r.plan.Impact.Certificates = append(r.plan.Impact.Certificates, s.Certificates...); s.Rolls {
			r.plan.Impact = r.plan.Impact.Then(cleanup.Restarting(r.inv, r.meshNamed(r.req.Mesh), live))
		}
		return r.addNeeding(step, prior, needs)
	default:
		return r.freeVolume(s, live, component, prior)
	}
	return nil
}

// keptVolume returns the volume of a saved claim, if that still exists and no other claim has it.
func (r *restoration) keptVolume(s Saved) *model.Object {
	if s.Claim == nil {
		return nil
	}
	volume := r.inv.Get(model.Key{Type: model.TypeVolume, Name: s.Claim.Volume})
	if volume == nil || volume.Terminating() || volume.Volume.Claim.Name != "" && volume.Volume.Claim.Key() != s.Key() {
		return nil
	}
	return volume
}

// freeVolume lets a retained volume bind again. Until then it waits for the UID of the claim that was deleted.
func (r *restoration) freeVolume(s Saved, live *model.Object, component string, prior after) after {
	volume := r.keptVolume(s)
	if volume == nil || volume.Volume.Claim.UID == "" || live != nil && live.UID == volume.Volume.Claim.UID {
		return nil
	}
	step := on(BindVolume, volume, component, "it is still bound to the claim that was deleted")
	step.Targets = []model.Target{volume.Volume.Claim}
	r.affect(volume)
	if volume.Volume.Claim.UID != s.UID && r.req.Foreign != "" {
		r.overwritten = append(r.overwritten, volume.Ref)
	}
	return r.add(step, prior)
}

// dryRunWrites puts to admission what can be asked about before the run.
func (r *restoration) dryRunWrites() {
	dryRuns := r.newDryRuns(func(gatekeeper *model.Object) bool {
		return gatekeeper.Namespace == "" && len(r.written[gatekeeper.Key()]) > 0
	})
	for _, step := range r.plan.Steps {
		s, returns := r.returning[step.Object.Key()]
		if _, served := r.inv.Resources[step.Object.Type()]; !returns || !served ||
			s.Namespace != "" && r.inv.Namespace(s.Namespace) == nil {
			continue
		}
		switch step.Action {
		case Create:
			dryRuns.calls("", callsOn("CREATE", s.Object)...)
		case Replace:
			dryRuns.calls("", callsOn("UPDATE", s.Object)...)
		}
	}
	known := len(r.plan.Findings)
	dryRuns.finish()
	for i := known; i < len(r.plan.Findings); i++ {
		if f := &r.plan.Findings[i]; f.Code == model.AdmissionRefused {
			*f = orIgnore(*f)
		}
	}
}

// orIgnore adds the way round a finding that is about one saved object.
func orIgnore(f model.Finding) model.Finding {
	flags := []string{"--ignore", f.Object.Kind + "/" + f.Object.Name}
	return f.Offering(append(f.Choices, model.Choice{Flags: flags, Effect: "restore the rest without it"})...)
}

// guardPruned saves the instances that lose fields to a CRD's older schema, and asks for consent.
func (r *restoration) guardPruned(crd Saved) []model.Target {
	if crd.CRD == nil {
		return nil
	}
	var pruned []*model.Object
	var losses []string
	finding := model.Finding{Code: model.SettingLost, Severity: model.Blocker, Object: crd.Ref}
	for _, o := range r.inv.OfType(crd.CRD.Type) {
		// What the restore overwrites is a matter of its own.
		if fields := r.req.Pruned[o.Key()]; len(fields) > 0 && !r.returning[o.Key()].Differs {
			pruned = append(pruned, o)
			finding.Related = append(finding.Related, o.Ref)
			losses = append(losses, fmt.Sprintf("%s (%s)", o.Ref, prose.Some(fields, 3)))
		}
	}
	if len(pruned) == 0 {
		return nil
	}
	finding.Message = fmt.Sprintf("The saved %s lacks fields that are in use, and the API server would drop them: %s.",
		crd.Ref, prose.Some(losses, 5))
	finding = finding.Advised("Take those fields out first.")
	finding = finding.Offering(model.Allow(model.SettingLost, "back them up and lose them"))
	r.report(model.Findings{orIgnore(finding)})
	r.affect(pruned...)
	return model.Targets(pruned)
}

// verify ends the restore with a look at what was healthy when it was saved.
func (r *restoration) verify() {
	if len(r.plan.Steps) == 0 {
		return
	}
	probe := Step{Action: Probe, Component: "verify", Reason: "what came back must be there, and healthy"}
	followed := map[string]bool{}
	for _, s := range r.req.Saved {
		if _, returns := r.returning[s.Key()]; returns && r.awaited(s) {
			probe.Targets = append(probe.Targets, model.Target{Ref: s.Ref})
		}
	}
	var last after
	for _, step := range slices.Backward(r.plan.Steps) {
		if !followed[step.ID] {
			last = append(last, step.ID)
		}
		for _, id := range step.After {
			followed[id] = true
		}
	}
	r.add(probe, last)
}
