package canary

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/jobs"
	"github.com/meshctl/meshctl/model"
)

// Plan implements jobs.Goal.
func (j Job) Plan(p jobs.Position, s Snapshot) []jobs.Phase {
	source, target := j.planes(s)
	if j.Tags = j.handedOver(s); target == nil && !j.Back {
		j.Inherited = source.Release.DeployedRevision
	}
	j.Owed = slices.Compact(slices.Sorted(slices.Values(slices.Concat(j.Owed, s.Unapplied))))
	switch p.Stage {
	case Install:
		if j.Stage = cmp.Or(j.Stage, Install); j.Returns != nil {
			return j.reinstall(s)
		}
		install := j.upgrade(s, "release", model.RoleCRDs)
		if len(s.Tags) > 0 && j.Stage == Install {
			install.Deployment.Releases[0].Set = tagging(s.rules(), s.Tags)
		}
		return []jobs.Phase{install}
	case Retire, undoInstall:
		return j.retire(s)
	case Move:
		j.Stage = Move
	}
	pinning := j.pinGateways(s)
	switch {
	case j.Returning():
		return slices.Concat(pinning, j.returnTags(s), []jobs.Phase{j.relabel(s)}, j.returnGateways(s),
			[]jobs.Phase{j.restart(s)})
	case len(s.Only) > 0 && j.behind(s, target) != "":
		return []jobs.Phase{j.upgrade(s, "release")}
	case len(s.Only) > 0:
		return []jobs.Phase{j.relabel(s), j.restart(s)}
	}
	phases := pinning
	if j.untagged(s) != "" || j.behind(s, append(s.parts(agentRoles...), target)...) != "" {
		phases = append(phases, j.moveTags(s))
	}
	if phases = append(phases, j.relabel(s)); j.behind(s, s.parts(model.RoleGateway)...) != "" {
		phases = append(phases, j.upgrade(s, "gateways", model.RoleGateway))
	}
	return append(phases, j.restart(s))
}

func (j Job) phase(s Snapshot, name string) jobs.Phase {
	return jobs.Phase{Name: name, Mesh: s.Mesh, Goal: jobs.Encode(j)}
}

// Whole is a deployment of the new revision, and of the releases that the stages after the first upgrade.
func (j Job) Whole(s Snapshot) *jobs.Deployment {
	return j.upgrade(s, "", model.RoleCNI, model.RoleNodeProxy, model.RoleGateway).Deployment
}

// Retiring returns the objects that go with the old revision. Its tags are handed over.
func (j Job) Retiring(s Snapshot) []*model.Object {
	return slices.DeleteFunc(slices.Clone(Plane(s.Mesh, j.From).Objects), func(o *model.Object) bool {
		return o.Labels[s.rules().TagLabel] != ""
	})
}

// upgrade deploys the new revision, and the releases with some roles. Those that name the old revision get the new.
func (j Job) upgrade(s Snapshot, name string, roles ...model.ComponentRole) jobs.Phase {
	p, rules := j.phase(s, name), s.rules()
	source, target := j.planes(s)
	p.Deployment = &jobs.Deployment{Revision: j.To, Releases: []jobs.Release{{Part: target}}}
	if target == nil {
		p.Deployment.Beside = source
	}
	for _, part := range s.parts(roles...) {
		release := jobs.Release{Part: part}
		if j.namesSource(s, part) {
			release.Set = map[string]any{rules.Value: strings.TrimPrefix(rules.Qualify("", j.To), "-")}
		}
		p.Deployment.Releases = append(p.Deployment.Releases, release)
	}
	return p
}

// handedOver returns the tags that pass from one release to the other. A control plane without a revision serves the
// default tag's pods itself, so its successor gets that tag.
func (j Job) handedOver(s Snapshot) (tags []string) {
	rules, old, next := s.rules(), Plane(s.Mesh, j.From), Plane(s.Mesh, j.To)
	if j.Stage == Move || old == nil {
		tags = slices.Clone(j.Tags)
	}
	tags = append(tags, s.Tags...)
	hasDefault := false
	for _, o := range s.Inv.OfType(model.TypeMutatingWebhooks) {
		tag, owner := o.Labels[rules.TagLabel], s.Inv.ReleaseOf(o)
		hasDefault = hasDefault || tag == rules.Default
		if tag != "" && owner != nil && (old != nil && owner == old.Release || next != nil && owner == next.Release) {
			tags = append(tags, tag)
		}
	}
	if j.From == rules.Default && !hasDefault {
		tags = append(tags, rules.Default)
	}
	return slices.Compact(slices.Sorted(slices.Values(tags)))
}

// wantedTags returns those that the target's release must have.
func (j Job) wantedTags(s Snapshot) (tags []string) {
	_, target := j.planes(s)
	if !j.Returning() {
		tags = j.handedOver(s)
	}
	for _, declared := range target.Release.Objects {
		if tag := declared.Labels[s.rules().TagLabel]; tag != "" && j.Returning() &&
			declared.Type() == model.TypeMutatingWebhooks {
			tags = append(tags, tag)
		}
	}
	return slices.DeleteFunc(tags, func(tag string) bool { return tag == target.Revision })
}

func declaredTags(plane *cleanup.Part, rules *model.Revisions) (keys []model.Key) {
	for _, declared := range plane.Release.Objects {
		if declared.Labels[rules.TagLabel] != "" {
			keys = append(keys, declared.Key())
		}
	}
	return keys
}

// defaultTag returns the source's objects for the default tag, which a target without a revision has no need of.
func (j Job) defaultTag(s Snapshot) []*model.Object {
	source, target := j.Ends()
	return slices.DeleteFunc(Tags(s.Inv, s.rules(), source), func(o *model.Object) bool {
		return target != s.rules().Default || o.Labels[s.rules().TagLabel] != target || s.Inv.ReleaseOf(o) == nil
	})
}

// standAside is the revision with which a control plane serves neither a tag nor the default.
func standAside(plane *cleanup.Part, rules *model.Revisions) jobs.Step {
	a := jobs.Amendment{Part: plane, Omit: declaredTags(plane, rules), Values: func(values map[string]any) error {
		unstructured.RemoveNestedField(values, rules.TagsValue)
		return nil
	}}
	if plane.Revision == rules.Default {
		a.Change = Deactivate
	}
	return jobs.Amend("", a)
}

// handOver returns the steps that follow the target's deployment with its tags.
func (j Job) handOver(s Snapshot) []jobs.Step {
	steps := jobs.Delete("the other control plane serves the default itself", j.defaultTag(s)...)
	source, _ := j.planes(s)
	// An abort removes the source's release next, in whatever state that is.
	if source != nil && !j.Back {
		steps = append(steps, standAside(source, s.rules()))
	}
	if source != nil && source.Revision == s.rules().Default {
		steps = append(steps, jobs.Edit("the default tag injects in its place", Deactivate,
			injectors(source, s.rules(), true)...)...)
	}
	return steps
}

func tagging(rules *model.Revisions, tags []string) map[string]any {
	var listed []any
	for _, tag := range tags {
		listed = append(listed, tag)
	}
	return map[string]any{rules.TagsValue: listed}
}

// moveTags hands the old release's tags to the new one, and upgrades the node agents.
func (j Job) moveTags(s Snapshot) jobs.Phase {
	p := j.upgrade(s, "tags", agentRoles...)
	if lead, tags := &p.Deployment.Releases[0], j.wantedTags(s); len(tags) > 0 {
		lead.Set = tagging(s.rules(), tags)
		if source, _ := j.planes(s); source != nil {
			lead.TakesFrom = source.Release
		}
	}
	p.First = j.handOver(s)
	return p
}

// retire removes the source, once a rollback has what it needs of it.
func (j Job) retire(s Snapshot) (phases []jobs.Phase) {
	source, target := j.planes(s)
	if !j.Returning() && j.Stage != Retire && s.Predecessor != nil {
		phases = j.keepPredecessor(s, target)
	}
	if !j.Back {
		j.Stage = Retire
	}
	if source == nil {
		return []jobs.Phase{j.giveBack(s, "crds", model.RoleCRDs)}
	}
	p := j.phase(s, "finish")
	p.Removal, p.Final = source.Revision, true
	return append(phases, p)
}
