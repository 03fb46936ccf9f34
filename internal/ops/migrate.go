package ops

import (
	"cmp"
	"context"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/input"
	"github.com/meshctl/meshctl/internal/jobs"
	"github.com/meshctl/meshctl/internal/jobs/migrate"
	"github.com/meshctl/meshctl/internal/mesh"
	"github.com/meshctl/meshctl/internal/observe"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/internal/run"
	"github.com/meshctl/meshctl/internal/store"
	"github.com/meshctl/meshctl/model"
)

// Migrate moves workloads from one mesh to another, a namespace at a stage.
type Migrate struct {
	run.Pacing
	From    string `json:"from"`
	To      string `json:"to"`
	Ambient bool   `json:"ambient,omitempty"`
	// Namespaces, if empty, are all that have anything of the source.
	Namespaces []string `json:"namespaces,omitempty"`

	source *model.Profile
}

var _ = register(func() run.Operation { return &Migrate{} })

// Command implements run.Operation.
func (*Migrate) Command() string { return "migrate" }

// Kind implements run.Operation.
func (*Migrate) Kind() string { return "migrate" }

// Look implements run.Operation.
func (m *Migrate) Look() observe.Look {
	return observe.Look{Fields: migrate.Fields(m.source, mesh.Facts(m.To))}
}

// Prepare implements run.Operation.
func (m *Migrate) Prepare(_ context.Context, e *run.Engine) (err error) {
	target, targetErr := e.Profile(m.To)
	if m.source, err = e.Profile(m.From); cmp.Or(err, targetErr) != nil {
		return cmp.Or(err, targetErr)
	}
	switch {
	case m.source == nil || target == nil:
		return input.Badf("name both meshes, with --from and --to")
	case m.Ambient && (m.From != m.To || target.Injection.Ambient == nil):
		return input.Badf("--ambient takes a mesh from its own sidecars to its node proxies, as in --from istio " +
			"--to istio")
	case m.From == m.To && !m.Ambient:
		return input.Badf("--from and --to are the same mesh; to leave its sidecars, add --ambient")
	case len(m.source.Injection.Proxies) == 0 || len(target.Injection.Proxies) == 0:
		return input.Badf("workloads move only between meshes that have sidecars")
	}
	return m.Check(m.Until)
}

// Next implements run.Operation.
func (m *Migrate) Next(ctx context.Context, now *run.Situation) (*run.Stage, error) {
	to, refusal, err := findForJob(now, m.To)
	if to == nil {
		return refusal, err
	}
	s := migrate.Snapshot{Move: migrate.Move{
		Inv:  now.Inv,
		From: migrate.Side{Mesh: withoutUninstalled(cleanup.FindMesh(now.Inv, m.source)), Facts: *mesh.Facts(m.From)},
		To:   migrate.Side{Mesh: to, Ambient: m.Ambient, Facts: *mesh.Facts(m.To)},
	}}
	p, blocked := now.Pursue(s.From.Name()+" to "+s.To.Name(), m.Pacing, m.From, m.To)
	if blocked != nil {
		return blocked, nil
	}
	if p.Title = "Move workloads from " + s.From.Name() + " to " + s.To.Name(); m.Abort {
		p.Title = "Take workloads back from " + s.To.Name() + " to " + s.From.Name()
	}
	if m.Abort && !p.Begun() {
		if halfway := s.Halfway(); halfway != nil {
			return now.Refuse(p.Title, halfway...), nil
		}
		return p.Without("No migration is under way. A finished one goes back only as a new one, with --from and " +
			"--to exchanged."), nil
	}
	home := ""
	for _, plane := range to.ControlPlanes() {
		home = cmp.Or(home, plane.Namespace)
	}
	p.Describe(m.To, home, s.Command()...)
	p.Staged.Other, s.Record = m.From, p.RecordRef()
	job, err := m.goal(p, s)
	if err != nil {
		return p.Refusing(err)
	}
	return p.Next(ctx, jobs.At(job, s))
}

// goal reads the job from its record, or begins one.
func (m *Migrate) goal(p *run.Pursuit, s migrate.Snapshot) (migrate.Job, error) {
	job, begun, err := store.Goal[migrate.Job](p.Record)
	other := len(m.Namespaces) > 0 && !sets.New(m.Namespaces...).Equal(sets.New(job.Names()...))
	// An abort whose mesh has gone meanwhile can only turn round.
	if begun && (other || job.Back && !m.Abort && len(s.From.ControlPlanes()) > 0) {
		f := p.Record.InProgress(p.Setting.LockNamespace, model.Blocker)
		f.Message += " It covers " + prose.Some(job.Names(), 10) + "."
		return job, jobs.Obstacle{Finding: f}
	}
	for _, name := range m.Namespaces {
		if s.IsHome(name) {
			err = cmp.Or(err, input.Badf("namespace %s hosts one of the meshes, so it cannot move", name))
		} else if !begun {
			err = cmp.Or(err, namespaceExists(s.Inv, name))
		}
	}
	job = job.With(m.Namespaces...)
	if job.Back, job.All = m.Abort, job.All || len(job.Namespaces) == 0; job.All && !job.Back {
		job = job.With(s.Namespaces()...)
	}
	if len(job.Namespaces) == 0 {
		return job, cmp.Or(err, namespaceExists(s.Inv, m.Until))
	}
	return job, cmp.Or(err, m.Check(job.Names()...))
}
