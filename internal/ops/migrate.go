package ops

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/input"
	"github.com/meshctl/meshctl/internal/jobs/migrate"
	"github.com/meshctl/meshctl/internal/jobs/rotate"
	"github.com/meshctl/meshctl/internal/observe"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/internal/run"
	"github.com/meshctl/meshctl/internal/store"
	"github.com/meshctl/meshctl/model"
)

// Migrate moves workloads from one mesh to another, a namespace at a stage. Where it stands is in its run record.
type Migrate struct {
	Pacing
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
func (m *Migrate) Look() observe.Look { return observe.Look{Fields: migrate.Fields(m.source)} }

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
	return m.check(m.Until)
}

// migrating is one look at a migration.
type migrating struct {
	*Migrate
	frame
	now  *run.Situation
	move migrate.Move
	job  migrate.Job
}

// sides finds the two meshes in a look.
func (m *Migrate) sides(now *run.Situation, v observe.View) migrate.Move {
	// Both names are known to have a profile.
	from, _ := now.FindMesh(v, m.From)
	to, _ := now.FindMesh(v, m.To)
	return migrate.Move{
		Inv: v.Inv, From: migrate.Side{Mesh: from}, To: migrate.Side{Mesh: to, Ambient: m.Ambient},
	}
}

// Next implements run.Operation.
func (m *Migrate) Next(ctx context.Context, now *run.Situation) (*run.Stage, error) {
	if unseen := unseenInstalls(now.Inv); len(unseen) > 0 {
		return now.Refuse("Make a change to a mesh", unseen...), nil
	}
	v := &migrating{Migrate: m, now: now, move: m.sides(now, now.View)}
	from, to := v.move.From, v.move.To
	v.subject, v.title = from.Name()+" to "+to.Name(), "Move workloads from "+from.Name()+" to "+to.Name()
	v.record = now.Earlier[v.subject]
	if blocked := cmp.Or(now.InProgress(m.From, v.record), now.InProgress(m.To, v.record)); blocked != nil {
		return blocked, nil
	}
	if blockers := v.lacking(); len(blockers) > 0 {
		return now.Refuse(v.title, blockers...), nil
	}
	v.staged = store.Staged{
		Mesh: m.To, Other: m.From, Resume: []string{"meshctl", "migrate", "--from", m.From, "--to", m.To},
	}
	if v.underWay() {
		v.staged.Home = v.record.Staged.Home
	} else {
		v.staged.Home = now.Inv.Namespace(to.ControlPlanes()[0].Namespace).Target()
	}
	v.irreversible = len(from.ControlPlanes()) == 0
	if m.Ambient {
		v.staged.Resume = append(v.staged.Resume, "--ambient")
	}
	if err := v.load(); err != nil {
		return v.refusing(now, nil, err)
	} else if m.Abort {
		return v.back(ctx)
	}
	return v.forward(ctx)
}

// lacking says what must be there before any workload can move.
func (v *migrating) lacking() model.Findings {
	to := v.move.To
	missing := func(message string, command ...string) model.Findings {
		return model.Findings{
			model.Finding{Code: model.MissingPrerequisite, Severity: model.Blocker, Message: message}.Advised("",
				command...),
		}
	}
	// A job that is under way needs only the mesh that it is heading for.
	switch {
	case v.underWay() && len(to.ControlPlanes())+len(v.move.From.ControlPlanes()) == 0:
		record := v.record.InProgress(v.now.Setting.LockNamespace, model.Blocker).Object
		return missing("No control plane is left to move to. Give the job up, and see to its namespaces' opt-ins.",
			"kubectl", "delete", "configmap/"+record.Name, "-n", record.Namespace)
	case v.underWay() && v.Abort && len(v.move.From.ControlPlanes()) == 0:
		return missing(v.From+" has no control plane here to go back to. Finish the job.",
			slices.DeleteFunc(slices.Clone(v.record.Staged.Resume), func(word string) bool { return word == "--abort" })...)
	case v.underWay() && v.Abort:
	case v.underWay() && len(to.ControlPlanes()) == 0:
		return missing(v.To+" has no control plane here any more. Take the job back.",
			append(slices.Clone(v.record.Staged.Resume), "--abort")...)
	case to.Profile.EndOfLife != "":
		return checks.EndOfLife(to.Profile)
	case len(to.ControlPlanes()) == 0:
		return missing(v.To+" has no control plane here.", "meshctl", "install", v.To)
	case len(v.move.From.ControlPlanes()) == 0 && !v.underWay():
		return missing(v.From+" has no control plane here.", "meshctl", "status")
	case v.Ambient && !to.HasNodeProxy():
		i := slices.IndexFunc(to.Profile.Components, func(c model.Component) bool {
			return c.Role == model.RoleNodeProxy
		})
		return missing(v.To+" has no node proxy here.", "meshctl", "upgrade", v.To, "--version", to.Version(),
			"--with", to.Profile.Components[max(i, 0)].Name)
	}
	return v.unread()
}

func (v *migrating) underWay() bool { return v.record != nil && v.record.Staged != nil }

func (v *migrating) names() (names []string) {
	for _, ns := range v.job.Namespaces {
		names = append(names, ns.Name)
	}
	return names
}

// load reads the job from its record, or begins one.
func (v *migrating) load() error {
	if v.underWay() {
		if err := json.Unmarshal(v.record.Staged.State, &v.job); err != nil {
			return fmt.Errorf("the run record of the migration is damaged: %w", err)
		}
		// An abort whose mesh has gone meanwhile can only turn round.
		if v.job.Back && v.irreversible {
			v.job.Back, v.job.At = false, 0
		}
		other := len(v.Namespaces) > 0 && !sets.New(v.Namespaces...).Equal(sets.New(v.names()...))
		if other || v.job.Back && !v.Abort {
			f := v.record.InProgress(v.now.Setting.LockNamespace, model.Blocker)
			f.Message += " It covers " + prose.Some(v.names(), 10) + "."
			return rotate.Obstacle{Finding: f}
		}
	} else if !v.Abort {
		names := v.Namespaces
		if len(names) == 0 {
			names = v.move.Namespaces()
		}
		for _, name := range names {
			if err := namespaceExists(v.now.Inv, name); err != nil {
				return err
			} else if v.move.IsHome(name) {
				return input.Badf("namespace %s hosts one of the meshes, so it cannot move", name)
			} else if !slices.Contains(v.names(), name) {
				v.job.Namespaces = append(v.job.Namespaces, &migrate.Namespace{Name: name})
			}
		}
	}
	if v.Until != "" && v.record == nil && len(v.job.Namespaces) == 0 {
		return namespaceExists(v.now.Inv, v.Until)
	}
	return v.check(v.names()...)
}

func (v *migrating) forward(ctx context.Context) (*run.Stage, error) {
	counts := map[string]int{}
	for _, w := range cleanup.Workloads(v.now.Inv, v.move.From.Has) {
		counts[w.Ref.Namespace]++
	}
	for i, n := range v.job.Namespaces {
		v.progress = append(v.progress, run.Progress{
			Name: n.Name, State: stateOf(i < v.job.At),
			Summary: "exchange its opt-ins", Restarts: counts[n.Name],
		})
	}
	// The last round goes over all of them again, and so is the proof.
	order := append(slices.Clone(v.job.Namespaces[min(v.job.At, len(v.job.Namespaces)):]),
		v.job.Namespaces[:v.job.At]...)
	until := slices.Index(v.names(), v.Until)
	for _, n := range order {
		at := slices.Index(v.job.Namespaces, n)
		if until >= 0 && at > until {
			continue
		}
		p, name, err := v.advance(ctx, n)
		if err != nil {
			return nil, err
		} else if v.progress[at].State = stateOf(p == nil); p != nil {
			v.job.At, n.Begun = max(v.job.At, at), true
			return v.framed(p, n.Name, name)
		}
	}
	if until >= 0 && (v.record != nil || until < len(v.job.Namespaces)-1) {
		return v.pause(v.now), nil
	}
	return v.over(v.now, v.proof()...), nil
}

// framed makes a plan a phase of the job. The first says what stands in the way of any.
// Policies are judged at every look, since people write them in a pause.
func (v *migrating) framed(stage *run.Stage, name, phase string) (_ *run.Stage, err error) {
	p := stage.Plan
	if ahead := v.names()[v.job.At:]; !v.job.Back {
		policies := v.job.Judge(slices.Concat(v.move.Strict(ahead), v.move.Untranslated(ahead)), v.now.Allow)
		p.Findings = append(p.Findings, slices.DeleteFunc(policies, func(f model.Finding) bool {
			return v.record != nil && f.Severity != model.Blocker
		})...)
	}
	if v.record == nil {
		for _, other := range v.names() {
			_, holdouts := sortOutMigrating(v.move, other)
			if p.Findings = append(p.Findings, warnOf(holdouts)...); other != name {
				p.Findings = append(p.Findings, v.move.Steps(v.now.Inv.Namespace(other)).Obstacles...)
			}
		}
		slices.SortStableFunc(p.Findings, func(a, b model.Finding) int { return cmp.Compare(a.Message, b.Message) })
		p.Findings = slices.CompactFunc(p.Findings, func(a, b model.Finding) bool { return a.Message == b.Message })
	}
	p.Findings.Accept(v.now.Allow)
	p.Findings.Sort()
	v.staged.State, err = json.Marshal(v.job)
	return v.fit(stage, name, phase, false), err
}

// unread blocks if a policy or a workload could lie unseen.
func (v *migrating) unread() model.Findings {
	vital := []model.Type{
		model.TypeCRD, model.TypeNamespace, model.TypePod, model.TypeMutatingWebhooks,
		model.TypeDeployment, model.TypeStatefulSet, model.TypeDaemonSet, model.TypeCronJob, model.TypeJob,
	}
	for _, crd := range v.now.Inv.OfType(model.TypeCRD) {
		if v.source.OwnsCRD(crd.Name) || v.move.To.Profile.OwnsCRD(crd.Name) {
			vital = append(vital, crd.CRD.Type)
		}
	}
	gaps := checks.Gaps(v.now.Inv, model.Blocker, vital...)
	gaps.Accept(v.now.Allow)
	return slices.DeleteFunc(gaps, func(f model.Finding) bool { return f.Severity != model.Blocker })
}

// proof words what the look that found nothing more to do has shown.
func (v *migrating) proof() []string {
	from, to, pods := v.move.From, v.move.To, 0
	for _, w := range cleanup.Workloads(v.now.Inv, func(pod *model.Object) bool {
		return to.Has(pod) && slices.Contains(v.names(), pod.Namespace)
	}) {
		pods += len(w.Pods)
	}
	notes := []string{fmt.Sprintf("A fresh look shows %s of %s in %s, and none that has yet to move.",
		prose.Count(pods, "pod"), prose.Count(len(v.job.Namespaces), "namespace"), to.Name())}
	if rest := v.move.Namespaces(); len(rest) > 0 {
		return append(notes, "Still in "+from.Name()+": "+prose.Some(rest, 10)+".")
	} else if !v.Ambient && len(cleanup.MeshedWorkloads(v.now.Inv, from.Mesh)) == 0 {
		return append(notes, from.Profile.Title+" has no workloads left. To remove it: meshctl uninstall "+v.From)
	}
	return notes
}
