package migrate

import (
	"fmt"
	"slices"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/jobs"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/model"
)

// Snapshot is what a migration sees of a cluster.
type Snapshot struct {
	Move
	// Record is the run record, if there is one.
	Record model.Ref
}

func (s Snapshot) begun() bool { return s.Record.Name != "" }

// Command returns the words that run the job.
func (m Move) Command() []string {
	words := []string{"migrate", "--from", m.From.Profile.Name, "--to", m.To.Profile.Name}
	if m.To.Ambient {
		return append(words, "--ambient")
	}
	return words
}

// order returns the places of the namespaces that are stages. An abort takes those that were begun, the last first.
func (j Job) order() (places []int) {
	for i, n := range j.Namespaces {
		if !j.Back {
			places = append(places, i)
		} else if n.Begun {
			places = slices.Insert(places, 0, i)
		}
	}
	return places
}

func (j Job) stageOf(n Namespace) string {
	if j.Back {
		return "undo-" + n.Name
	}
	return n.Name
}

// Position implements jobs.Goal.
func (j Job) Position(s Snapshot) jobs.Position {
	p := jobs.Position{Diverged: j.lacking(s), Irreversible: len(s.From.ControlPlanes()) == 0}
	for _, i := range j.order() {
		n := j.Namespaces[i]
		stage := jobs.Stage{Name: j.stageOf(n), Summary: "exchange its opt-ins"}
		if j.Back {
			stage.Summary = "give its opt-ins back"
		}
		if p.Stage == "" && p.Diverged == nil {
			if next := j.due(s, i); next != nil {
				p.Stage, p.Why, p.Awaited = stage.Name, next.why, next.awaited
			}
		}
		if p.Stage != "" {
			stage.Impact = j.impact(s, n)
		}
		p.Stages = append(p.Stages, stage)
	}
	if p.Reached() && !j.Back {
		p.Notes = j.proof(s)
	}
	return p
}

// impact names the workloads of a namespace that have yet to move, or whose templates are yet to be edited.
func (j Job) impact(s Snapshot, n Namespace) model.Impact {
	ns := s.Inv.Namespace(n.Name)
	if ns == nil || ns.Terminating() {
		return model.Impact{}
	}
	move, templates := s.Reversed(), slices.Concat(Restoring(s.Inv, n.Templates), Restoring(s.Inv, n.Outside))
	if j.Back {
		// Its pods are judged by the marks that it is about to get back.
		move.Inv = cleanup.NewInventory(s.Inv.Supposing([]*model.Object{n.Returning().On(ns)},
			func(o *model.Object) bool { return o.Namespace != "" && o.Namespace != ns.Name }))
	} else {
		move, templates = s.Move, s.Steps(ns).Templates
	}
	edited := make([]*model.Object, len(templates))
	for i, t := range templates {
		edited[i] = t.Workload
	}
	return cleanup.Rolling(s.Inv, move.From.Mesh, move.findStale(n.Name).Rollable).
		Or(cleanup.Restarting(s.Inv, move.From.Mesh, edited...))
}

// lacking says what must be there before any workload can move. A job that is under way needs only the mesh that it
// is heading for.
func (j Job) lacking(s Snapshot) *model.Finding {
	from, to := s.From.Profile.Name, s.To.Profile.Name
	hasFrom, hasTo := len(s.From.ControlPlanes()) > 0, len(s.To.ControlPlanes()) > 0
	missing := func(message string, command ...string) *model.Finding {
		return new(jobs.Blocker(model.MissingPrerequisite, model.Ref{}, message, "",
			append([]string{"meshctl"}, command...)...))
	}
	switch {
	case s.begun() && !hasFrom && !hasTo:
		return jobs.GivingUp(*missing("No control plane is left to move to."), "Install either mesh with helm.",
			s.Record)
	case j.Back && !hasFrom:
		return missing(from+" has no control plane here to go back to. Finish the job.", s.Command()...)
	case j.Back:
	case s.begun() && !hasTo, s.begun() && s.To.Ambient && !s.To.HasNodeProxy():
		return missing(s.To.Name()+" has been removed. Take the job back.", append(s.Command(), "--abort")...)
	case s.To.Profile.EndOfLife != "":
		return &checks.EndOfLife(s.To.Profile)[0]
	case !hasTo:
		return missing(to+" has no control plane here.", "install", to)
	case !hasFrom && !s.begun() && len(j.Namespaces) == 0:
		return missing(from+" has no control plane here.", "status")
	case s.To.Ambient && !s.To.HasNodeProxy():
		components := s.To.Profile.Components
		i := slices.IndexFunc(components, func(c model.Component) bool { return c.Role == model.RoleNodeProxy })
		return missing(to+" has no node proxy here.", "upgrade", to, "--version", s.To.Version(), "--with",
			components[max(i, 0)].Name)
	}
	return nil
}

// proof words what the look that found nothing more to do has shown.
func (j Job) proof(s Snapshot) []string {
	pods, names := 0, j.Names()
	for _, w := range cleanup.Workloads(s.Inv, func(pod *model.Object) bool {
		return s.To.Has(pod) && slices.Contains(names, pod.Namespace)
	}) {
		pods += len(w.Pods)
	}
	notes := []string{fmt.Sprintf("A fresh look shows %s of %s in %s, and none that has yet to move.",
		prose.Count(pods, "pod"), prose.Count(len(names), "namespace"), s.To.Name())}
	if rest := s.Namespaces(); len(rest) > 0 {
		return append(notes, "Still in "+s.From.Name()+": "+prose.Some(rest, 10)+".")
	} else if !s.To.Ambient && len(cleanup.MeshedWorkloads(s.Inv, s.From.Mesh)) == 0 {
		return append(notes, s.From.Profile.Title+" has no workloads left. To remove it: meshctl uninstall "+
			s.From.Profile.Name)
	}
	return notes
}

// Guards implements jobs.Goal. Policies count in every namespace of the job, moved or not, since people write them in
// a pause.
func (j Job) Guards(p jobs.Position, s Snapshot) model.Findings {
	findings := s.unread()
	if j.Back || p.Reached() && !s.begun() {
		return findings
	}
	ahead := slices.DeleteFunc(j.Names(), p.Passed)
	findings = slices.Concat(findings, s.Strict(ahead), s.Untranslated(j.Names()), s.Unwelcome(ahead))
	for _, name := range ahead {
		if ns := s.Inv.Namespace(name); ns != nil && !ns.Terminating() && (name == p.Stage || !s.begun()) {
			findings = slices.Concat(findings, s.findStale(name).Warnings(), s.Steps(ns).Obstacles)
		}
	}
	return findings
}

// unread blocks if a policy or a workload could lie unseen.
func (m Move) unread() model.Findings {
	vital := []model.Type{
		model.TypeCRD, model.TypeNamespace, model.TypePod, model.TypeMutatingWebhooks, typeNetworkPolicy,
		model.TypeDeployment, model.TypeStatefulSet, model.TypeDaemonSet, model.TypeCronJob, model.TypeJob,
	}
	for _, crd := range m.Inv.OfType(model.TypeCRD) {
		if m.From.Profile.OwnsCRD(crd.Name) || m.To.Profile.OwnsCRD(crd.Name) {
			vital = append(vital, crd.CRD.Type)
		}
	}
	return slices.DeleteFunc(checks.Gaps(m.Inv, model.Blocker, vital...), func(f model.Finding) bool {
		return f.Severity != model.Blocker
	})
}

// Halfway blocks an abort without a record, if meshctl has moved some namespaces and others are still to move.
func (m Move) Halfway() model.Findings {
	var moved []string
	for _, o := range m.Inv.Objects() {
		marked, name := o, o.Name
		if o.Workload != nil {
			marked, name = o.Workload.Template, o.Namespace
		}
		if o.EditedByMeshctl && (o.Workload != nil || o.Type() == model.TypeNamespace) && !m.IsHome(name) &&
			len(m.To.leaving(marked)) > 0 && !slices.Contains(moved, name) {
			moved = append(moved, name)
		}
	}
	if len(moved) == 0 || len(m.Namespaces()) == 0 {
		return nil
	}
	advice, command := "Move them back as a new job:", []string{
		"meshctl", "migrate", "--from", m.To.Profile.Name, "--to", m.From.Profile.Name,
	}
	for _, name := range moved {
		command = append(command, "-n", name)
	}
	if m.To.Ambient {
		advice = "Give them their opt-ins again yourself, or finish the move:"
		command = append([]string{"meshctl"}, m.Command()...)
	}
	return model.Findings{jobs.Blocker(model.MissingPrerequisite, model.NamespaceRef(moved[0]),
		"No record says how to take these back from "+m.To.Name()+": "+prose.Some(moved, 10)+
			". Their job has ended, or its record has been deleted.", advice, command...)}
}
