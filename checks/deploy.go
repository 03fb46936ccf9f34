package checks

import (
	"fmt"
	"maps"
	"slices"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/model"
)

// ReleaseState blocks on a release that Helm cannot go on from.
// ownPending says that meshctl's own killed run left it pending.
func ReleaseState(inv *cleanup.Inventory, c *cleanup.Changeset, ownPending bool) model.Findings {
	r := c.Existing
	if r == nil {
		return nil
	}
	var findings model.Findings
	f := model.Finding{Code: model.PendingRelease, Severity: blockUnless(ownPending), Object: releaseRef(r)}
	switch {
	case r.Pending() && ownPending:
		f.Message = fmt.Sprintf("An interrupted run of this command left release %s %s. It is marked as failed, "+
			"and done again.", r.Path(), r.Status)
		findings = append(findings, f)
	case r.Pending():
		f.Message = fmt.Sprintf("Release %s has been %s for %s. A Helm client may still be at work on it.",
			r.Path(), r.Status, prose.Age(inv.Time.Sub(r.Updated)))
		findings = append(findings, offer(f,
			model.Allow(model.PendingRelease, "back up the record, mark it as failed, and go on")))
	case r.Status == "uninstalling":
		f.Code = model.TerminatingObject
		f.Severity = model.Blocker
		f.Message = "Release " + r.Path() + " is half uninstalled."
		f = f.Advised("", "meshctl", "uninstall", "--release", r.Path())
		findings = append(findings, f)
	}
	for _, record := range slices.SortedFunc(maps.Keys(c.Outdated), model.CompareObjects) {
		for _, ref := range c.Outdated[record] {
			findings = append(findings, model.Finding{
				Code: model.RemovedAPI, Severity: model.Warning, Object: ref,
				Message: fmt.Sprintf("%s holds %s as %s, which the cluster no longer serves. "+
					"The record is backed up and repaired.", record.Name, ref, ref.APIVersion),
			})
		}
	}
	return findings
}

// Carried warns of values that will not do what they seem to, and of a change in how the release is applied.
func Carried(c *cleanup.Changeset) model.Findings {
	var findings model.Findings
	warn := func(code model.Code, message, remedy string) {
		findings = append(findings, model.Finding{
			Code: code, Severity: model.Warning, Object: model.NamespaceRef(c.Namespace), Message: message,
		}.Advised(remedy))
	}
	for _, key := range c.UnreadValues {
		warn(model.CarriedValue, fmt.Sprintf("Chart %s never mentions the value %s.", c.Component.Chart, key),
			"Check its spelling, and the component that it is for.")
	}
	for _, key := range c.PinnedValues {
		warn(model.CarriedValue,
			fmt.Sprintf("The earlier value %s of release %s is a pinned image, which this upgrade does not move.",
				key, c.Path()), "Set it to the new version, if it should move.")
	}
	for _, key := range c.LostValues {
		warn(model.CarriedValue, fmt.Sprintf("The new chart no longer has %s, which release %s sets.", key, c.Path()),
			"Look in the chart's notes for what replaces it.")
	}
	return findings
}

// Ownership blocks on objects that the chart would take from somebody else, or that are on their way out.
func Ownership(inv *cleanup.Inventory, c *cleanup.Changeset, adopt bool) model.Findings {
	var findings model.Findings
	for _, o := range c.Contested {
		findings = append(findings, model.Finding{
			Code: model.OwnershipConflict, Severity: model.Blocker, Object: o.Ref,
			Message: fmt.Sprintf("%s, which release %s needs, belongs to Helm release %s.",
				o.Ref, c.Path(), inv.ReleaseOf(o).Path()),
		}.Advised("Remove it from that release first."))
	}
	for _, o := range c.Unowned {
		findings = append(findings, offer(model.Finding{
			Code: model.OwnershipConflict, Severity: blockUnless(adopt), Object: o.Ref,
			Message: o.String() + " exists, and belongs to no Helm release.",
		}, choice("take them over in place", "--adopt")))
	}
	terminating := []*model.Object{inv.Namespace(c.Namespace)}
	for _, o := range c.Objects {
		terminating = append(terminating, inv.Get(o.Key()), inv.Namespace(o.Namespace), inv.Definition(o.Type()))
		if o.Immutable != "" {
			findings = append(findings, model.Finding{
				Code: model.OwnershipConflict, Severity: model.Blocker, Object: o.Ref,
				Message: fmt.Sprintf("The chart gives %s another %s, which cannot be changed in place.",
					o.Ref, o.Immutable),
			}.Advised("Set the chart's values to match it, or delete it yourself."))
		}
	}
	for i, o := range terminating {
		if o != nil && o.Terminating() && slices.Index(terminating, o) == i {
			findings = append(findings, Terminating(o))
		}
	}
	for _, o := range c.Omitted {
		findings = append(findings, model.Finding{
			Code: model.SharedCRD, Severity: model.Info, Object: o.Ref,
			Message: fmt.Sprintf("CRD %s is shared with other software. It stays as it is, and the chart's copy "+
				"is left out.", o.Name),
		})
	}
	return findings
}

// DataSafety reports what an upgrade does to CRDs, namespaces and claims.
func DataSafety(inv *cleanup.Inventory, c *cleanup.Changeset) model.Findings {
	var findings model.Findings
	for _, o := range c.Spared {
		if cleanup.HoldsData(o.Type()) && !slices.Contains(c.Omitted, o) {
			findings = append(findings, model.Finding{
				Code: model.CRDRemoval, Severity: model.Warning, Object: o.Ref,
				Message: "The new chart drops " + o.String() +
					". Helm would delete it with all that it holds; it is kept.",
			}.Advised("Once it is unused:", kubectl("delete", o.Ref)...))
		}
	}
	for _, key := range slices.SortedFunc(maps.Keys(c.Invalid), model.Key.Compare) {
		if o := inv.Get(key); o != nil && !slices.Contains(c.Omitted, inv.Definition(key.Type)) {
			findings = append(findings, offer(model.Finding{
				Code: model.ConfigInvalid, Severity: model.Blocker, Object: o.Ref,
				Message: fmt.Sprintf("The new CRD would refuse %s, so it could not be applied or restored again: %s.",
					key, prose.Some(c.Invalid[key], 3)),
			}.Advised("Correct it first."), model.Allow(model.ConfigInvalid, "go on regardless")))
		}
	}
	for _, o := range c.Objects {
		live := inv.Get(o.Key())
		if o.CRD == nil || live == nil || slices.Contains(c.Omitted, live) {
			continue
		}
		findings = append(findings, prunedFields(o, c.Pruned)...)
		lost := slices.DeleteFunc(slices.Clone(live.CRD.StoredVersions), func(version string) bool {
			return slices.Contains(o.CRD.Versions, version)
		})
		f := model.Finding{Code: model.StoredVersion, Severity: model.Blocker, Object: live.Ref}
		if earlier, known := c.StoredCRDs[o.Name]; len(lost) > 0 {
			f.Message = fmt.Sprintf("CRD %s has stored version %s, which the chart's copy lacks. Its writers: %s.",
				o.Name, prose.Some(lost, 3), prose.Some(live.CRD.Writers, 4))
			f = f.Advised("Use a chart that has that version, or rewrite every instance and then trim " +
				"status.storedVersions.")
			findings = append(findings, f)
		} else if known && !slices.Contains(earlier, o.CRD.Storage) ||
			o.InCRDFolder && !slices.Contains(live.CRD.Versions, o.CRD.Storage) {
			f.Severity = model.Warning
			f.Message = fmt.Sprintf("CRD %s begins to store %s, so a rollback would leave it at the new version.",
				o.Name, o.CRD.Storage)
			findings = append(findings, f)
		}
	}
	return findings
}

func prunedFields(crd model.Rendered, pruned map[model.Key][]string) model.Findings {
	var losses []string
	for _, key := range slices.SortedFunc(maps.Keys(pruned), model.Key.Compare) {
		if key.Type == crd.CRD.Type {
			losses = append(losses, fmt.Sprintf("%s (%s)", key, prose.Some(pruned[key], 3)))
		}
	}
	if len(losses) == 0 {
		return nil
	}
	return model.Findings{offer(model.Finding{
		Code: model.SettingLost, Severity: model.Blocker, Object: crd.Ref,
		Message: fmt.Sprintf("This copy of CRD %s lacks fields that are in use, and the API server would drop them: "+
			"%s.",
			crd.Name, prose.Some(losses, examples)),
	}.Advised("Take those fields out first."), model.Allow(model.SettingLost, "back them up and lose them"))}
}

// Abandoned blocks an upgrade that drops a Service which an APIService, webhook or CRD would go on calling.
func Abandoned(inv *cleanup.Inventory, changes []*cleanup.Changeset) model.Findings {
	deleted, next := map[model.Key]bool{}, map[model.Key]*model.Object{}
	for _, c := range changes {
		for _, o := range c.Deleted {
			deleted[o.Key()] = true
		}
		for _, o := range c.Objects {
			next[o.Key()] = o.Object
		}
	}
	var findings model.Findings
	for _, o := range append(inv.WebhookConfigurations(), inv.OfType(model.TypeAPIService, model.TypeCRD)...) {
		after := o
		if next[o.Key()] != nil {
			after = next[o.Key()]
		}
		if i := slices.IndexFunc(after.Backends(), func(b model.Backend) bool { return deleted[b.Key()] }); i >= 0 &&
			!deleted[o.Key()] {
			findings = append(findings, dangling(o,
				fmt.Sprintf("The new chart drops %s, which %s would go on calling.", after.Backends()[i].Key(), o.Ref)))
		}
	}
	return findings
}
