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
	"github.com/meshctl/meshctl/model"
)

var agentRoles = []model.ComponentRole{model.RoleCNI, model.RoleNodeProxy}

// Position implements jobs.Goal.
func (j Job) Position(s Snapshot) jobs.Position {
	source, target := j.planes(s)
	p := jobs.Position{Stages: j.outline(s), Irreversible: j.Stage == Retire || source == nil && !j.Back}
	moving, leaving := Move, Retire
	if j.Back {
		moving, leaving = undoMove, undoInstall
	}
	if p.Diverged = j.diverged(s); p.Diverged != nil {
		return p
	}
	if j.Stage != Retire {
		if why := j.uninstalled(s, target); why != "" {
			p.Stage, p.Why = Install, why
			return p
		}
		if p.Stage, p.Why = moving, j.unmoved(s); p.Why != "" {
			return p
		}
		if stale := j.findStale(s); stale.Any() {
			p.Why, p.Awaited = stale.String(), stale.Awaited()
			return p
		} else if p.Resting = len(s.Only) > 0; p.Resting {
			return p
		}
	}
	if p.Stage, p.Why = leaving, j.unreturned(s, model.RoleCRDs); source != nil {
		p.Why = "revision " + source.Revision + " is still installed"
	} else if p.Why == "" {
		p.Stage = ""
	}
	return p
}

func (j Job) outline(s Snapshot) []jobs.Stage {
	impact := cleanup.Rolling(s.Inv, s.Mesh, j.findStale(s).Rollable)
	source, _ := j.Ends()
	generated := slices.DeleteFunc(s.Mesh.GeneratedGateways(s.Inv, source), func(o *model.Object) bool {
		return len(s.Only) > 0 && !slices.Contains(s.Only, o.Namespace)
	})
	impact = impact.Or(cleanup.Restarting(s.Inv, s.Mesh, generated...))
	for _, part := range s.parts(model.RoleCNI, model.RoleNodeProxy, model.RoleGateway) {
		if len(s.Only) == 0 && (j.Returning() && j.unreturned(s, part.Role()) != "" && !s.untouched(part) ||
			!j.Returning() && j.behind(s, part) != "") {
			impact = impact.Or(cleanup.Restarting(s.Inv, s.Mesh, s.Inv.OwnedBy(part.Release)...))
		}
	}
	if j.Back {
		return []jobs.Stage{
			{Name: undoMove, Summary: "move everything back to revision " + j.From, Impact: impact},
			{Name: undoInstall, Summary: "remove revision " + j.To + ", and keep the CRDs"},
		}
	}
	moving := "switch tags and the validator, and relabel namespaces"
	var upgraded []string
	if len(s.parts(agentRoles...)) > 0 {
		upgraded = append(upgraded, "node agents")
	}
	if len(s.parts(model.RoleGateway)) > 0 {
		upgraded = append(upgraded, "gateways")
	}
	if len(upgraded) > 0 {
		moving = "upgrade " + strings.Join(upgraded, " and ") + ", " + moving
	}
	retiring := "remove revision " + j.From
	if len(s.Only) > 0 {
		moving, retiring = "relabel only "+prose.Some(s.Only, 5)+", and pause", "not in this run"
	}
	return []jobs.Stage{
		{Name: Install, Summary: "install revision " + j.To + " beside " + j.From},
		{Name: Move, Summary: moving, Impact: impact},
		{Name: Retire, Summary: retiring},
	}
}

// untouched reports whether a release's upgrade was interrupted before it had replaced any pod.
func (s Snapshot) untouched(part *cleanup.Part) bool {
	r := part.Release
	return r.Pending() && !slices.ContainsFunc(s.Inv.OwnedBy(r), func(o *model.Object) bool {
		return slices.ContainsFunc(s.Inv.PodsOf(o.Key()), func(pod *model.Object) bool {
			return !pod.Created.Before(r.Records[len(r.Records)-1].Created)
		})
	})
}

// diverged finds a job whose releases have been removed so that it cannot go its way.
func (j Job) diverged(s Snapshot) *model.Finding {
	source, target := j.planes(s)
	gone := func(message, advice string, command ...string) model.Finding {
		return jobs.Blocker(model.MissingPrerequisite, s.Record, message, advice, command...)
	}
	command := append([]string{"meshctl"}, j.Command(s.Mesh.Profile.Name)...)
	switch {
	case target != nil && target.Release == nil || source != nil && source.Release == nil && j.Stage != Retire:
		return jobs.GivingUp(gone("A control plane of the canary has lost its Helm records.", ""),
			"Put them back, if you can.", s.Record)
	case target != nil:
	case source == nil || j.Stage == Retire:
		return jobs.GivingUp(gone("The canary has no control plane left to go to.", ""), "Install it again with helm.",
			s.Record)
	case j.Back:
		return new(gone("There is no way back: revision "+j.From+" has been removed.", "Finish the job:", command...))
	case j.Returns != nil && s.Predecessor == nil:
		return new(gone("The record of revision "+j.To+" is gone.", "Take the job back:",
			append(command, "--abort")...))
	}
	return nil
}

// unsettled says why a part's release is not deployed and running as its newest record says, or returns "".
func (s Snapshot) unsettled(part *cleanup.Part) string {
	switch r := part.Release; {
	case r.Status != "deployed":
		return fmt.Sprintf("release %s is %s", r.Path(), r.Status)
	case halfWritten(r):
		return "the records of release " + r.Path() + " are half written"
	case slices.ContainsFunc(r.Objects, func(d model.Declared) bool {
		return d.Type().RunsPods() && d.Type() != model.TypeJob && s.Inv.Get(d.Key()) == nil
	}), len(checks.UnreadyWorkloads(s.Inv, s.Inv.OwnedBy(r))) > 0:
		return "release " + r.Path() + " is not ready"
	}
	return ""
}

// behind says why the first of some parts is not where an upgrade takes it, or returns "".
func (j Job) behind(s Snapshot, parts ...*cleanup.Part) string {
	for _, part := range parts {
		switch path := part.Release.Path(); {
		case s.unsettled(part) != "":
			return s.unsettled(part)
		case part.Role() == model.RoleCRDs && checks.IsDowngrade(part.Deployed(), j.Version):
			// They are another control plane's.
		case s.Outdated[path], s.Outdated == nil && !part.Wrapped && part.Deployed() != j.Version:
			return fmt.Sprintf("release %s is at %s", path, part.Deployed())
		case slices.Contains(s.Unapplied, path):
			return "release " + path + " lacks the values that are asked for"
		case j.namesSource(s, part):
			return "release " + path + " names revision " + j.From
		}
	}
	return ""
}

// namesSource reports whether a release finds its control plane by the old revision's name. A gateway that names none
// follows the default tag, which a node proxy cannot.
func (j Job) namesSource(s Snapshot, part *cleanup.Part) bool {
	named := s.Values[part.Release.Path()][s.rules().Value]
	return named == j.From && part.Role() == model.RoleGateway ||
		cmp.Or(named, s.rules().Default) == j.From && part.Role() == model.RoleNodeProxy
}

func (j Job) uninstalled(s Snapshot, target *cleanup.Part) string {
	switch {
	case j.Back:
		return ""
	case target == nil || !target.Release.EverDeployed():
		return "revision " + j.To + " is not installed"
	case j.Stage == Move:
		// From here on, the release changes together with its tags.
	case j.Returns != nil && s.unsettled(target) != "":
		return s.unsettled(target)
	case j.Returns == nil && j.behind(s, target) != "":
		return j.behind(s, target)
	}
	return j.behind(s, slices.DeleteFunc(s.parts(model.RoleCRDs), func(part *cleanup.Part) bool {
		// Only the move amends these.
		return j.Returns != nil || halfWritten(part.Release)
	})...)
}

// unmoved says what, other than pods, has yet to move, or returns "".
func (j Job) unmoved(s Snapshot) string {
	if len(s.Only) == 0 {
		if why := cmp.Or(j.untagged(s), j.unreturned(s, model.RoleControlPlane, model.RoleCNI, model.RoleNodeProxy,
			model.RoleGateway)); why != "" {
			return why
		}
	}
	if _, target := j.planes(s); !j.Returning() {
		due := []*cleanup.Part{target}
		if len(s.Only) == 0 {
			due = append(due, s.parts(model.RoleCNI, model.RoleNodeProxy, model.RoleGateway)...)
		}
		if why := j.behind(s, due...); why != "" {
			return why
		}
	}
	if steps := j.relabel(s).First; len(steps) > 0 {
		source, _ := j.Ends()
		if a := steps[0].Amendment; a != nil {
			return "release " + a.Part.Release.Path() + " still names revision " + source
		}
		return fmt.Sprintf("%s still leads to revision %s", steps[0].Object, source)
	}
	return ""
}

// untagged says why the tags and the default injector do not yet lead to the target, or returns "".
func (j Job) untagged(s Snapshot) string {
	rules := s.rules()
	source, target := j.planes(s)
	for _, tag := range j.wantedTags(s) {
		if !slices.ContainsFunc(Tags(s.Inv, rules, target.Revision), func(o *model.Object) bool {
			return o.Type() == model.TypeMutatingWebhooks && o.Labels[rules.TagLabel] == tag
		}) {
			return "the tag " + tag + " does not lead to revision " + target.Revision
		}
	}
	switch {
	case target.Revision == rules.Default && len(injectors(target, rules, false))+len(j.defaultTag(s)) > 0:
		return "revision " + target.Revision + " does not serve the default itself"
	case source == nil:
	case source.Revision == rules.Default && len(injectors(source, rules, true)) > 0:
		return "the injector of revision " + source.Revision + " is still on"
	case !j.Back && (len(declaredTags(source, rules)) > 0 || halfWritten(source.Release)):
		return "release " + source.Release.Path() + " has not handed its tags over"
	}
	return ""
}

// halfWritten reports whether a revision has been stored, and the one before it not yet superseded.
func halfWritten(r *model.Release) bool {
	return len(slices.DeleteFunc(slices.Clone(r.Records), func(record *model.Object) bool {
		return record.Labels["status"] != "deployed"
	})) > 1
}
