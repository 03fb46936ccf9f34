package ops

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/deploy"
	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/internal/input"
	"github.com/meshctl/meshctl/internal/installation"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/internal/rules/verify"
	"github.com/meshctl/meshctl/internal/run"
	"github.com/meshctl/meshctl/internal/steps"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// Apply installs or upgrades a mesh until it equals an installation file.
type Apply struct {
	Deploy
	// Prune, unless nil, removes the components that the file does not list, with these choices.
	Prune *plan.UninstallRequest `json:"prune,omitempty"`
	// Pacing, Only and Route are those of a canary, and Resume holds the words that go on with one.
	run.Pacing
	Only []string `json:"only,omitempty"`
	Route
	Resume []string `json:"resume,omitempty"`
	// Stray blocks if the cluster is not certain to be the environment's.
	Stray *model.Finding `json:"stray,omitempty"`
	// FileChoice is read into the inputs. A saved plan has those already.
	FileChoice `json:"-"`

	whole *installation.File
}

// FileChoice names an installation file and, unless empty, one of its environments and a source in place of its own.
type FileChoice struct {
	Path, Source, Environment string
	// Shared holds the charts that the command has fetched for any of its clusters.
	Shared *helm.Sources
}

var _ = register(func() run.Operation { return &Apply{} })

// Command implements run.Operation.
func (*Apply) Command() string { return "apply" }

// Kind implements run.Operation.
func (*Apply) Kind() string { return "installation" }

// Prepare implements run.Operation.
func (a *Apply) Prepare(_ context.Context, e *run.Engine) error {
	if a.Path != "" {
		if err := a.read(e); err != nil {
			return err
		}
	}
	profile, err := e.Profile(cmp.Or(a.File, &installation.File{}).Mesh)
	if profile == nil || slices.ContainsFunc(a.File.Components, func(c installation.Component) bool {
		return profile.Component(c.Component) == nil
	}) {
		return cmp.Or(err, input.Badf("the plan holds no valid installation"))
	}
	a.DefaultVersion(a.File.Version)
	switch {
	case !a.File.Canary && (a.Until != "" || len(a.Only) > 0):
		return input.Badf("--until and --only pace a canary, and the file does not have strategy: canary")
	case len(a.Only) > 0 && a.Abort:
		return input.Badf("--only moves namespaces, so it does not go with --abort")
	}
	return a.Check(a.Until)
}

// read takes from the file what it says for the engine's cluster. The copies for a fleet share one reading.
func (a *Apply) read(e *run.Engine) (err error) {
	if a.whole == nil {
		if a.whole, err = installation.Read(a.Path, e.Profiles); err != nil {
			return err
		}
	}
	file, stray, err := a.whole.For(e.ClusterName, a.Environment)
	a.Inputs, a.Stray, a.Resume = deploy.FromFile(file, a.Source), stray, []string{"apply", a.Path}
	a.Share(a.Shared)
	if a.Environment != "" {
		a.Resume = append(a.Resume, "--environment", a.Environment)
	}
	return err
}

// Turn implements InTurns.
func (a *Apply) Turn(aliases []string) (turn int, findings model.Findings) {
	for _, alias := range aliases {
		if a.whole == nil || a.Stray != nil {
			break
		}
		if other, stray, _ := a.whole.For(alias, ""); stray == nil && other.Turn != a.File.Turn {
			findings = append(findings, model.Finding{
				Code: model.WrongCluster, Severity: model.Blocker,
				Message: fmt.Sprintf("This cluster of environment %s is also that of context %s, of environment %s.",
					a.File.Environment, alias, other.Environment),
			}.Advised("Correct the kubeconfig, or the file's contexts."))
		}
	}
	if a.Abort {
		return -a.File.Turn, findings
	}
	return a.File.Turn, findings
}

// strays returns the finding that the cluster may not be the environment's, if there is one.
func (a *Apply) strays(allowed []model.Code) (findings model.Findings) {
	if a.Stray != nil {
		findings = append(findings, *a.Stray)
		findings.Accept(allowed)
	}
	return findings
}

func (a *Apply) place(now *run.Situation) (deploy.Wanted, []*cleanup.Part, error) {
	m, err := now.FindMesh(now.View, a.File.Mesh)
	if err != nil {
		return deploy.Wanted{}, nil, err
	}
	want, unlisted, err := deploy.Place(now.Inv, m, a.File)
	want.Adopt, want.Restart, want.NoRollback = a.Adopt, a.Restart, a.NoRollback
	return want, unlisted, err
}

// Next implements run.Operation.
func (a *Apply) Next(ctx context.Context, now *run.Situation) (stage *run.Stage, err error) {
	strays := a.strays(now.Allow)
	if blockers := append(unseenInstalls(now.Inv), strays.With(model.Blocker)...); len(blockers) > 0 {
		return now.Refuse("Apply "+a.File.Mesh+" "+a.File.Version, blockers...), nil
	}
	want, unlisted, err := a.place(now)
	if err != nil {
		return nil, err
	}
	if stage, err = a.byCanary(ctx, now, want, unlisted); stage == nil && err == nil {
		stage, err = a.inPlace(ctx, now, want, unlisted)
	}
	if err != nil {
		return nil, err
	}
	if name := a.File.Environment; name != "" && stage.Resumes == nil {
		stage.Plan.Notes = append(stage.Plan.Notes, fmt.Sprintf("Environment %s is to run %s %s.", name, a.File.Mesh,
			a.File.Version))
	}
	stage.Plan.Findings = append(stage.Plan.Findings, strays...)
	return stage, nil
}

func (a *Apply) inPlace(
	ctx context.Context, now *run.Situation, want deploy.Wanted, unlisted []*cleanup.Part,
) (*run.Stage, error) {
	if blocked := now.InProgress(a.File.Mesh, nil); blocked != nil {
		return blocked, nil
	}
	if last := a.ByStep[a.File.Version]; a.Charts == nil && last != nil {
		// The canary of a saved plan has finished since.
		a.Charts = last.Charts
	}
	if refusal := plan.Refuse(now.Inv, want.Mesh, want.DeployRequest, now.Setting); refusal != nil {
		return now.Stage(refusal), nil
	}
	var pruned []*cleanup.Part
	var blockers model.Findings
	for _, part := range unlisted {
		if a.Prune != nil && part.Release != nil {
			pruned = append(pruned, part)
		} else {
			blockers = append(blockers, verify.Unlisted(part))
		}
	}
	want.Placement.Departing = pruned
	var pruneErr error
	stage, err := a.stage(ctx, now, want, func(p *plan.Plan) {
		p.Findings = slices.Concat(blockers, p.Findings)
		if a.Prune != nil {
			pruneErr = input.Bad(plan.Prune(now.Inv, p, want.Placement, pruned, *a.Prune, now.Setting))
		}
	})
	if err := cmp.Or(err, pruneErr); err != nil {
		return nil, err
	}
	if (a.Until != "" || len(a.Only) > 0) && stage.Plan.Writes() {
		return nil, input.Badf("--until and --only pace a canary; this change is no new version, and is made in place")
	} else if len(pruned) > 0 {
		a.confirmRemoval(stage, pruned)
	}
	return stage, describeDepartures(ctx, stage)
}

// confirmRemoval gives the pruning's last step the closing look of an uninstall.
func (a *Apply) confirmRemoval(stage *run.Stage, pruned []*cleanup.Part) {
	removal := *stage.Plan
	removal.Backup = slices.DeleteFunc(slices.Clone(removal.Backup), func(target model.Target) bool {
		return !slices.ContainsFunc(pruned, func(part *cleanup.Part) bool { return part.Namespace == target.Namespace })
	})
	stage.Followed = verify.Collected(stage.Before.Inv, &removal)
	stage.Removed = func(ctx context.Context, t *steps.Task) error {
		for _, part := range pruned {
			uninstall := Uninstall{UninstallRequest: *a.Prune}
			uninstall.Release = part.Release.Path()
			if err := uninstall.confirmNothingLeft(ctx, t); err != nil {
				return err
			}
		}
		return nil
	}
}

// describeDepartures names the values that return to their defaults, and the hand edits that Helm will not undo.
func describeDepartures(ctx context.Context, stage *run.Stage) error {
	p := stage.Plan
	for _, path := range slices.Sorted(maps.Keys(stage.Releases)) {
		release := stage.Releases[path]
		if _, removed := release.ChangedValues(); len(removed) > 0 {
			p.Notes = append(p.Notes, fmt.Sprintf("Release %s loses values that the file does not have: %s.", path,
				prose.Some(removed, 20)))
		}
		edits, err := release.Edits(ctx)
		if err != nil {
			return err
		}
		edits = slices.DeleteFunc(edits, func(edit model.Loss) bool {
			inRelease := func(loss model.Loss) bool { return loss.Object.Key() == edit.Object.Key() }
			return slices.ContainsFunc(release.Losses, inRelease) || stage.Before.Inv.Absent(edit.Object.Key())
		})
		if !release.Differs {
			const advice = "Applying the file leaves this as it is. Undo it yourself, or put it into the file."
			p.Findings = append(p.Findings, verify.HandEdits(path, edits, model.Warning, advice)...)
		}
	}
	return nil
}
