package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/model"
)

// needsHelm reports whether a release differs from what is asked for.
// Regenerated certificates count only if the present ones are ending.
func (d *deployment) needsHelm(c *cleanup.Changeset) bool {
	// A Job that is gone has run.
	inManifest := func(o model.Rendered) bool {
		return !o.InCRDFolder && (o.Type() != model.TypeJob || d.inv.Get(o.Key()) != nil ||
			!slices.Contains(c.Stored, o.Ref))
	}
	if c.Existing == nil || c.Existing.Status != "deployed" || c.Differs || len(c.Outdated) > 0 ||
		slices.ContainsFunc(slices.Concat(c.Created, c.Changed), inManifest) ||
		len(c.Deleted)+len(c.Unowned)+len(c.Inherited) > 0 {
		return true
	}
	if d.placement.Declared && slices.ContainsFunc(c.Losses, func(loss model.Loss) bool {
		return loss.Editor != "" && !inCRDFolder(c, loss.Object)
	}) {
		return true
	}
	return d.req.Upgrade && slices.ContainsFunc(c.Objects, func(o model.Rendered) bool {
		return !d.mesh.Profile.Certificates.Any(o.Object) &&
			slices.ContainsFunc(d.inv.Certificates[o.Key()], func(held model.Certificate) bool {
				return checks.Expiring(held.Certificate, d.inv.Time)
			})
	})
}

func inCRDFolder(c *cleanup.Changeset, ref model.Ref) bool {
	return slices.ContainsFunc(c.Objects, func(o model.Rendered) bool { return o.InCRDFolder && o.Key() == ref.Key() })
}

// release adds one release's steps, and returns those after which it is usable.
func (d *deployment) release(c *cleanup.Changeset, prior after) after {
	baseline, resumed := d.plan.Ledger.Baselines[c.Path()]
	d.report(checks.ReleaseState(d.inv, c, resumed && c.Existing != nil && c.Existing.Revision > baseline.Newest),
		checks.Ownership(d.inv, c, d.req.Adopt), checks.DataSafety(d.inv, c))
	for _, o := range c.Spared {
		d.plan.Kept = append(d.plan.Kept, cleanup.Kept{Object: o.Ref, Reason: "dropped by the new chart"})
	}
	for _, key := range slices.SortedFunc(maps.Keys(c.Pruned), model.Key.Compare) {
		d.save(d.inv.Get(key))
	}
	steps := len(d.plan.Steps)
	prior = d.crdFolder(c, prior)
	if d.needsHelm(c) {
		d.report(checks.Carried(c), checks.Settings(c), checks.Withdrawn(d.inv, d.mesh, c, d.placement.Departing))
		d.written = append(d.written, c)
		if c.Component.Role == model.RoleControlPlane {
			d.plan.Ledger.ProxySettings = slices.Compact(
				slices.Sorted(slices.Values(slices.Concat(d.plan.Ledger.ProxySettings, c.ProxySettings))))
		}
		d.begin(c, resumed)
		d.noteImpact(c)
		prior = d.add(d.helmStep(c), d.prepare(c, prior))
	} else {
		d.report(slices.DeleteFunc(checks.Settings(c), func(f model.Finding) bool { return !inCRDFolder(c, f.Object) }))
	}
	if _, changed := d.plan.Ledger.Baselines[c.Path()]; changed {
		d.touched = append(d.touched, c)
	}
	var objects []*model.Object
	for _, o := range c.Objects {
		if live := d.inv.Get(o.Key()); live != nil || o.Type() != model.TypeJob {
			objects = append(objects, cmp.Or(live, o.Object))
		}
	}
	if len(d.plan.Steps) == steps && !resumed && len(checks.UnreadyWorkloads(d.inv, objects)) == 0 {
		return prior
	}
	if len(c.Deleted) > 0 {
		prior = d.add(Step{
			Action: Wait, Component: c.Release, Reason: "what the new chart drops", Targets: model.Targets(c.Deleted),
		}, prior)
	}
	var refs []model.Ref
	for _, o := range c.Objects {
		refs = append(refs, o.Ref)
	}
	if len(d.plan.Steps) > steps || resumed {
		return d.awaitReplaced(c.Release, refs, "", prior)
	}
	return d.awaitUsable(c.Release, refs, "", prior)
}

func (d *deployment) noteImpact(c *cleanup.Changeset) {
	if plane := d.placement.Plane; plane != nil && c.Component.Role == model.RoleControlPlane &&
		(plane.InForce(d.inv) != c.WouldRun() || len(c.ProxySettings) > 0) {
		gateways := d.mesh.GeneratedGateways(d.inv, plane.Revision)
		d.plan.Impact = d.plan.Impact.Then(cleanup.Restarting(d.inv, d.mesh, gateways...))
	}
	for _, o := range c.Objects {
		if o.Rolls {
			d.plan.Impact = d.plan.Impact.Then(cleanup.Restarting(d.inv, d.mesh, d.inv.Get(o.Key())))
		}
		d.plan.Impact.Certificates = append(d.plan.Impact.Certificates, o.Certificates...)
	}
}

// begin backs a release up, and notes where it stood.
func (d *deployment) begin(c *cleanup.Changeset, resumed bool) {
	r := c.Existing
	if !resumed {
		baseline := Baseline{Untouched: true}
		if r != nil {
			baseline.Newest, baseline.Deployed = r.Revision, r.DeployedRevision
			// Anybody's upgrade adds a record, which makes a saved plan stale.
			d.affect(r.Records[len(r.Records)-1])
		}
		d.plan.Ledger.Baselines[c.Path()] = baseline
	}
	if r != nil {
		d.save(d.fromBefore(r, d.plan.Ledger.Baselines[c.Path()])...)
	}
	for _, o := range d.inv.In(c.Namespace) {
		if d.mesh.Profile.Certificates.Any(o) {
			d.save(o)
		}
	}
}

// fromBefore returns a release's records and objects without those that the job's interrupted runs made.
// A restore would take those for the earlier state, and put back a half-written revision.
func (d *deployment) fromBefore(r *model.Release, baseline Baseline) []*model.Object {
	earlier, own := split(r.Records, func(record *model.Object) bool {
		return model.RevisionOf(record) <= baseline.Newest
	})
	objects, _ := split(d.inv.OwnedBy(r), func(o *model.Object) bool {
		return len(own) == 0 || o.Created.Before(own[0].Created)
	})
	return slices.Concat(earlier, objects)
}

// crdFolder creates and upgrades the CRDs that Helm would install once and never touch again.
func (d *deployment) crdFolder(c *cleanup.Changeset, prior after) after {
	var applied after
	var refs []model.Ref
	for _, o := range slices.Concat(c.Created, c.Changed) {
		if !o.InCRDFolder {
			continue
		}
		step := Step{
			Action: ApplyCRD, Object: o.Ref, Component: c.Release, Reason: "from the chart's crds/ folder",
			Release: c.Path(),
		}
		if live := d.inv.Get(o.Key()); live != nil {
			step.UID = live.UID
			step.Changes = []Change{{Action: "change", Object: o.Ref, Diff: o.Diff}}
			d.save(live)
		}
		applied = append(applied, d.add(step, prior)...)
		refs = append(refs, o.Ref)
	}
	return d.awaitUsable(c.Release, refs, "", append(applied, prior...))
}

// prepare does what must come before Helm's action.
func (d *deployment) prepare(c *cleanup.Changeset, prior after) after {
	done := slices.Clone(prior)
	ns := model.NamespaceRef(c.Namespace)
	if id := stepID(CreateNamespace, "", ns); d.ids[id] {
		done = append(done, id)
	} else if d.inv.Namespace(c.Namespace) == nil {
		done = append(done, d.add(Step{
			Action: CreateNamespace, Object: ns, Component: c.Release, Reason: "the release lives in it",
		}, nil)...)
	}
	if c.Existing != nil {
		for _, record := range c.Existing.Records {
			if strings.HasPrefix(record.Labels["status"], "pending-") && c.Existing.Pending() ||
				len(c.Outdated[record]) > 0 {
				done = append(done,
					d.add(on(RepairRecord, record, c.Release, "Helm cannot go on from it as it is"), prior)...)
			}
		}
	}
	for _, o := range slices.Concat(c.Inherited, c.Unowned) {
		step := on(Adopt, o, c.Release, "Helm takes over only what carries its marks")
		step.Release = c.Path()
		d.affect(o)
		done = append(done, d.add(step, prior)...)
	}
	for _, o := range c.Deleted {
		d.affect(o)
		// Helm would prune a Service before what calls it, and never what only a failed revision had.
		if o.Type().IsRegistration() || !slices.ContainsFunc(c.Stored, func(ref model.Ref) bool {
			return ref.Key() == o.Key()
		}) {
			done = append(done, d.add(on(Delete, o, c.Release, "the new chart drops it"), prior)...)
		}
	}
	return done
}

func (d *deployment) helmStep(c *cleanup.Changeset) Step {
	record := model.Ref{APIVersion: "v1", Kind: cmp.Or(d.setting.RecordKind, "Secret"), Namespace: c.Namespace}
	step := Step{
		Action: Install, Component: c.Release, Release: c.Path(),
		Reason: fmt.Sprintf("install chart %s %s", c.Component.Chart, c.ChartVersion),
	}
	revision := 1
	if r := c.Existing; r != nil {
		revision, record = r.Revision+1, r.Records[0].Ref
		if r.EverDeployed() {
			step.Action = Upgrade
			step.Reason = fmt.Sprintf("upgrade chart %s from %s to %s",
				c.Component.Chart, r.ChartVersion, c.ChartVersion)
			if d.placement.Reverse {
				step.Reason = fmt.Sprintf("go back to an earlier revision, of chart %s %s", c.Component.Chart,
					c.ChartVersion)
			} else if r.ChartVersion == c.ChartVersion {
				step.Reason = fmt.Sprintf("apply chart %s %s again", c.Component.Chart, c.ChartVersion)
			}
		}
	}
	record.Name = fmt.Sprintf("sh.helm.release.v1.%s.v%d", c.Release, revision)
	step.ID = string(step.Action) + ":" + c.Path()
	step.Object = record
	step.Targets = model.Targets(c.Omitted)
	note := func(action string, ref model.Ref, diff string) {
		step.Changes = append(step.Changes, Change{Action: action, Object: ref, Diff: diff})
	}
	for _, o := range c.Objects {
		changed := slices.ContainsFunc(c.Changed, func(other model.Rendered) bool { return other.Object == o.Object })
		if !o.InCRDFolder && (changed || len(o.Settings) > 0) {
			step.Changes = append(step.Changes,
				Change{Action: "change", Object: o.Ref, Diff: o.Diff, Settings: o.Settings})
		}
	}
	for _, o := range c.Deleted {
		note("delete", o.Ref, "")
	}
	for _, o := range c.Spared {
		note("keep", o.Ref, "")
	}
	for _, o := range c.Created {
		if !o.InCRDFolder {
			note("create", o.Ref, "")
		}
	}
	return step
}
