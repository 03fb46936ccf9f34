package steps

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/internal/rules/undo"
	"github.com/meshctl/meshctl/internal/rules/verify"
	"github.com/meshctl/meshctl/internal/store"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// deployment is an install or an upgrade of a release, which is named "namespace/name".
type deployment struct {
	release string
	// omitted stay out of the release, and pruned are all that Helm may delete.
	omitted, pruned []model.Key
}

func keysOf(targets []model.Target) (keys []model.Key) {
	for _, target := range targets {
		keys = append(keys, target.Key())
	}
	return keys
}

var _, _ = declare(deploying(plan.Install)), declare(deploying(plan.Upgrade))

func deploying(name plan.Action) action[deployment] {
	return action[deployment]{
		traits: traits{
			name: name, once: true,
			wording: Wording{Clause: reason, Slow: true},
		},
		args: func(s plan.Step) deployment {
			d := deployment{release: s.Release, omitted: keysOf(s.Targets)}
			for _, change := range s.Changes {
				if change.Action == "delete" {
					d.pruned = append(d.pruned, change.Object.Key())
				}
			}
			return d
		},
		do: deploy,
	}
}

func (d deployment) limits(r *Run) helm.Limits {
	return r.helmLimits(d.omitted, func(key model.Key) bool { return slices.Contains(d.pruned, key) })
}

func (r *Run) helmLimits(omit []model.Key, mayPrune func(model.Key) bool) helm.Limits {
	return helm.Limits{
		Timeout: r.Timeout, Driver: r.HelmDriver, MaxHistory: r.HelmMaxHistory,
		Job: r.Record.Current().ID(), Omit: omit, MayPrune: mayPrune,
		Witness: witness{r},
	}
}

func deploy(ctx context.Context, t *Task, d deployment) error {
	release := t.Releases[d.release]
	return release.Apply(ctx, d.limits(t.Run), func(revision int) error {
		if err := guardEdits(ctx, t, release); err != nil {
			return err
		}
		return beginRevision(ctx, t, release, revision)
	})
}

// PrepareCharts begins the work on the charts of some steps that need not wait for their turn.
func (r *Run) PrepareCharts(steps []plan.Step) {
	for _, step := range steps {
		if release := r.Releases[step.Release]; release != nil &&
			(step.Action == plan.Install || step.Action == plan.Upgrade) {
			release.PrepareKeys()
		}
	}
}

// guardEdits saves a release's objects as they are at its turn, and stops at a hand edit that the plan could not show.
func guardEdits(ctx context.Context, t *Task, release *helm.Deployment) error {
	live, edits, err := release.EditedMeanwhile(ctx)
	if err != nil {
		return err
	}
	live = slices.DeleteFunc(live, func(o *unstructured.Unstructured) bool {
		return t.Backup.Version(string(o.GetUID())) == ""
	})
	if len(edits) == 0 || slices.Contains(t.Allow, model.HandEdit) {
		return t.Backup.Overwriting(live...)
	}
	for _, edit := range edits {
		t.Report.AddFindings(verify.LateEdit(edit))
	}
	return errors.Join(helm.ErrMovedOn, t.Backup.Save(live...))
}

// beginRevision notes, before Helm writes anything, that a release's next revision is this job's.
func beginRevision(ctx context.Context, t *Task, release *helm.Deployment, revision int) error {
	var records []*model.Object
	if release.Existing != nil {
		records = release.Existing.Records
	}
	if err := t.Backup.Revising(release.Path(), revision, records); err != nil {
		return err
	}
	return t.Record.Update(ctx, func(r *store.Record) {
		baseline := r.Ledger.Baselines[release.Path()]
		baseline.Untouched = false
		baseline.Written = revision
		r.Ledger.Baselines[release.Path()] = baseline
	})
}

// Begun returns the baselines of the releases that this job's Helm actions have reached, in this run or before.
func (r *Run) Begun() map[string]plan.Baseline {
	baselines := r.Record.Current().Ledger.Baselines
	maps.DeleteFunc(baselines, func(_ string, baseline plan.Baseline) bool { return baseline.Untouched })
	return baselines
}

// retreat is a release's way back to a revision.
type retreat struct {
	release  string
	revision int
	// spared were there before the release took them over.
	spared []model.Key
}

var _ = declare(action[retreat]{
	traits: traits{
		name: plan.Rollback, once: true,
		wording: Wording{Clause: says("roll back each release that was changed"), Line: reason, Slow: true},
	},
	args: func(s plan.Step) retreat { return retreat{s.Release, s.Index, keysOf(s.Targets)} },
	do:   rollBack,
})

// rollBack lets Helm delete what the upgrade added, but nothing that holds data or that was there before.
func rollBack(ctx context.Context, t *Task, back retreat) error {
	if _, begun := t.Begun()[back.release]; !begun {
		return recreateDropped(ctx, t, back.release)
	}
	release := t.Releases[back.release]
	inv := t.Before.Inv
	jobBegan := t.Record.Current().Started
	limits := t.helmLimits(back.spared, func(key model.Key) bool {
		// What an interrupted run adopted has Helm's marks by now, so only its age tells it from what the job made.
		live := inv.Get(key)
		older := live != nil && !live.Created.After(jobBegan)
		return !older && !cleanup.HoldsData(key.Type) && !slices.Contains(back.spared, key)
	})
	// The identity may have been rotated outside Helm, so the old manifest is not what was there.
	for _, o := range inv.In(release.Namespace) {
		if saved := t.Backup.Find(o.UID); saved != nil && release.Profile.Certificates.Any(o) {
			limits.DataFrom = append(limits.DataFrom, saved)
		}
	}
	if len(limits.DataFrom) > 0 && t.Backup.LacksBeginning() {
		t.Report.AddNotes("The certificates are as this attempt found them. If the interrupted one replaced them, " +
			"its backup has the earlier ones.")
	}
	moved, err := release.Rollback(ctx, back.revision, limits, func(revision int) error {
		return beginRevision(ctx, t, release, revision)
	})
	if err == nil && !moved {
		return recreateDropped(ctx, t, back.release)
	}
	return err
}

// recreateDropped puts back what was deleted ahead of an upgrade that then never began.
func recreateDropped(ctx context.Context, t *Task, release string) error {
	outcome := ErrSkipped
	for _, step := range t.Plan.Steps {
		ofRelease := step.Action == plan.Delete && strings.HasSuffix(release, "/"+step.Component)
		if !ofRelease || !t.Done(step) && !t.gone.get(step.UID) {
			continue
		}
		if saved := t.Backup.Find(step.UID); saved != nil {
			if _, err := t.Client.Create(ctx, undo.Restorable(saved, false)); err != nil {
				return err
			}
			outcome = nil
		}
	}
	return outcome
}
