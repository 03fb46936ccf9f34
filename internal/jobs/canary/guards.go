package canary

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/jobs"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/internal/rules/history"
	"github.com/meshctl/meshctl/internal/rules/quirks"
	"github.com/meshctl/meshctl/model"
)

// Guards implements jobs.Goal.
func (j Job) Guards(p jobs.Position, s Snapshot) (findings model.Findings) {
	source, _ := j.planes(s)
	if j.Back {
		return append(j.undone(s), j.stranded(s)...)
	} else if source == nil || j.Stage == Retire {
		return nil
	}
	if s.Record.Name == "" {
		findings = slices.Concat(j.findStale(s).Warnings(), j.droppedRoutes(s, source),
			checks.DoubleInjection(s.Inv, []*cleanup.Mesh{s.Mesh}, model.Blocker))
	}
	// The first stage leaves the old revision and the gateways alone, but a controller would bring those back too.
	for _, part := range s.Mesh.Parts {
		if part.Release != nil && (part == source || part.Role() != model.RoleControlPlane) {
			findings = append(findings, checks.GitOps(cleanup.ManagersOf(s.Inv, part.Objects,
				[]*model.Release{part.Release}))...)
		}
	}
	if findings = append(findings, s.Foreseen...); j.Returns != nil {
		return slices.Concat(findings, j.stranded(s), j.leftBehind(s))
	}
	if !p.Passed(Move) && slices.ContainsFunc(s.Mesh.Parts, func(part *cleanup.Part) bool {
		return slices.Contains(agentRoles, part.Role()) && part.Installed() && part.Deployed() != j.Version
	}) {
		// The node agents are upgraded in place, and serve both revisions meanwhile.
		findings = append(findings, checks.VersionStep(s.Mesh.Profile, model.NamespaceRef(source.Namespace),
			source.InForce(s.Inv), j.Version, s.Mesh.Profile.Versions.MaxStep)...)
	}
	return slices.Concat(findings, j.leftBehind(s), j.owed(s))
}

// droppedRoutes warns where the control plane that loses a gateway empties its routes.
func (j Job) droppedRoutes(s Snapshot, source *cleanup.Part) model.Findings {
	var refs []model.Ref
	for _, o := range s.Inv.OfType(quirks.GatewayType) {
		if s.rules().Gateways.Any(o) {
			refs = append(refs, o.Ref)
		}
	}
	version := source.InForce(s.Inv)
	if len(refs) == 0 || !checks.InRange(version, s.rules().DropsRoutes) {
		return nil
	}
	return model.Findings{model.Finding{
		Code: model.ProxyOutdated, Severity: model.Warning, Object: refs[0], Related: refs,
		Message: fmt.Sprintf("%s %s empties the routes of a gateway that moves to another revision, so calls through "+
			"these fail until their new pods are up: %s.", s.Mesh.Profile.Title, version, prose.Some(refs, 5)),
	}.Advised("Upgrade in place to a later patch version first, or move them at a quiet time.")}
}

// othersChanges names the values that revisions after one have changed, other than the job's own, and in which the
// deployed ones differ from some that will take their place.
func (j Job) othersChanges(s Snapshot, part *cleanup.Part, after int, next history.Settings) (lost []string) {
	path, rules := part.Release.Path(), s.rules()
	// If Helm has dropped the revision before, every value counts as changed.
	var before history.Settings
	for _, r := range s.History[path] {
		if r.Failed() {
			continue
		} else if r.Number > after && !j.own(s, r) {
			lost = append(lost, before.Differing(r.Values)...)
		}
		before = r.Values
	}
	differing := s.Values[path].Differing(next)
	return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(lost))), func(value string) bool {
		return !slices.Contains(differing, value) || strings.HasSuffix("."+value, "."+rules.Value) ||
			strings.HasSuffix("."+value, "."+rules.TagsValue)
	})
}

func lostSettings(part *cleanup.Part, lost []string, fate, advice string) model.Findings {
	if len(lost) == 0 {
		return nil
	}
	return model.Findings{jobs.Blocker(model.SettingLost, model.NamespaceRef(part.Release.Namespace),
		fmt.Sprintf("Since the canary began, release %s has been given values that %s: %s.", part.Release.Path(), fate,
			prose.Some(lost, 10)), advice).Offering(model.Allow(model.SettingLost, "go on without them"))}
}

// leftBehind blocks on the values that the old revision has been given since the new one inherited from it.
func (j Job) leftBehind(s Snapshot) model.Findings {
	old, next := j.planes(s)
	if next == nil || !next.Release.EverDeployed() {
		return nil
	}
	inherited := j.Inherited
	for _, record := range old.Release.Records {
		if j.Inherited == 0 && !record.Created.After(next.Release.Records[0].Created) {
			inherited = model.RevisionOf(record)
		}
	}
	return lostSettings(old, j.othersChanges(s, old, inherited, s.Values[next.Release.Path()]),
		"revision "+j.To+" lacks, and that stop applying to the pods that move",
		"Give them to release "+next.Release.Path()+" too, with helm upgrade --reuse-values.")
}

// undone blocks on what others have set since the job began, and what its abort would take back with the rest.
func (j Job) undone(s Snapshot) (findings model.Findings) {
	const fate, advice = "the abort would lose", "Note them, and give them again afterwards."
	source, target := j.planes(s)
	for _, part := range j.returners(s, model.RoleControlPlane, model.RoleCNI, model.RoleNodeProxy, model.RoleGateway) {
		if to := j.destination(s, part); to.Number > 0 {
			findings = append(findings, lostSettings(part, j.othersChanges(s, part, to.Number, to.Values), fate,
				advice)...)
		}
	}
	if source != nil && j.Returns == nil {
		findings = append(findings, lostSettings(source,
			j.othersChanges(s, source, 1, j.destination(s, target).Values), fate, advice)...)
	}
	return findings
}

// owed blocks a run that lacks the values which an earlier one had for a release that has yet to be upgraded.
func (j Job) owed(s Snapshot) (findings model.Findings) {
	for _, part := range s.parts(model.RoleCNI, model.RoleNodeProxy, model.RoleGateway) {
		path, records := part.Release.Path(), part.Release.Records
		if slices.Contains(j.Owed, path) && !slices.Contains(s.Unapplied, path) && s.Outdated != nil &&
			model.JobOf(records[len(records)-1]) != s.ID && j.behind(s, part) != "" {
			findings = append(findings, jobs.Blocker(model.SettingLost, model.NamespaceRef(part.Release.Namespace),
				"The command that began the canary had values for release "+path+", and this one has none.",
				"Give them again.").Offering(model.Allow(model.SettingLost, "go on without them")))
		}
	}
	return findings
}

// stranded blocks on the releases that have no revision to return to, and that name the control plane which goes.
func (j Job) stranded(s Snapshot) (findings model.Findings) {
	source, target := j.Ends()
	for _, part := range s.parts(model.RoleNodeProxy, model.RoleGateway) {
		r, named := part.Release, s.Values[part.Release.Path()][s.rules().Value]
		if part.Role() == model.RoleNodeProxy {
			named = cmp.Or(named, s.rules().Default)
		}
		if named == source && j.destination(s, part).Number == 0 {
			findings = append(findings, jobs.Blocker(model.RevisionInUse, model.NamespaceRef(r.Namespace),
				fmt.Sprintf("Release %s came later, and names revision %s, which goes.", r.Path(), source),
				fmt.Sprintf("Remove it, or give it %s=%q with helm upgrade --reuse-values.", s.rules().Value,
					strings.TrimPrefix(s.rules().Qualify("", target), "-"))))
		}
	}
	return findings
}
