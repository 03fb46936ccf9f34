package canary

import (
	"fmt"
	"slices"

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
		return j.undone(s)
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
			findings = append(findings, checks.GitOps(cleanup.ManagersOf(s.Inv, part.Objects, []*model.Release{part.Release}))...)
		}
	}
	if j.Returns != nil {
		return findings
	}
	if !p.Passed(Move) && slices.ContainsFunc(s.Mesh.Parts, func(part *cleanup.Part) bool {
		return slices.Contains(agentRoles, part.Role()) && part.Installed() && part.Deployed() != j.Version
	}) {
		// The node agents are upgraded in place, and serve both revisions meanwhile.
		findings = append(findings, checks.VersionStep(s.Mesh.Profile, model.NamespaceRef(source.Namespace),
			source.InForce(s.Inv), j.Version, s.Mesh.Profile.Versions.MaxStep)...)
	}
	return slices.Concat(findings, s.Foreseen, j.leftBehind(s))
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
		return !slices.Contains(differing, value) || value == rules.Value || value == rules.TagsValue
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
			findings = append(findings, lostSettings(part, j.othersChanges(s, part, to.Number, to.Values), fate, advice)...)
		}
	}
	if source != nil && j.Returns == nil {
		findings = append(findings, lostSettings(source,
			j.othersChanges(s, source, 1, j.destination(s, target).Values), fate, advice)...)
	}
	return findings
}
