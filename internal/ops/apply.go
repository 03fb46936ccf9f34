package ops

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/deploy"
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
	// Path and Source, for the charts, are read into the inputs. A saved plan has those already.
	Path   string `json:"-"`
	Source string `json:"-"`
}

var _ = register(func() run.Operation { return &Apply{} })

// Command implements run.Operation.
func (*Apply) Command() string { return "apply" }

// Kind implements run.Operation.
func (*Apply) Kind() string { return "installation" }

// Prepare implements run.Operation.
func (a *Apply) Prepare(_ context.Context, e *run.Engine) error {
	if a.Path != "" {
		file, err := installation.Read(a.Path, e.Profiles)
		if err != nil {
			return err
		}
		a.Inputs = deploy.FromFile(file, a.Source)
	}
	profile, err := e.Profile(cmp.Or(a.File, &installation.File{}).Mesh)
	if profile == nil || slices.ContainsFunc(a.File.Components, func(c installation.Component) bool {
		return profile.Component(c.Component) == nil
	}) {
		return cmp.Or(err, input.Badf("the plan holds no valid installation"))
	}
	return nil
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
func (a *Apply) Next(ctx context.Context, now *run.Situation) (*run.Stage, error) {
	if unseen := unseenInstalls(now.Inv); len(unseen) > 0 {
		return now.Refuse("Make a change to a mesh", unseen...), nil
	}
	if blocked := now.InProgress(a.File.Mesh, nil); blocked != nil {
		return blocked, nil
	}
	want, unlisted, err := a.place(now)
	if err != nil {
		return nil, err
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
	if len(pruned) > 0 {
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
