package ops

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/rules/verify"
	"github.com/meshctl/meshctl/internal/run"
	"github.com/meshctl/meshctl/internal/steps"
	"github.com/meshctl/meshctl/plan"
)

// Uninstall removes a mesh or a Helm release.
type Uninstall struct {
	plan.UninstallRequest
	removal
}

var _ = register(func() run.Operation { return &Uninstall{} })

// Command implements run.Operation.
func (*Uninstall) Command() string { return "uninstall" }

// Kind implements run.Operation.
func (*Uninstall) Kind() string { return "uninstall" }

func (u *Uninstall) pin(mesh string) {
	if u.Release == "" {
		u.Mesh = cmp.Or(u.Mesh, mesh)
	}
}

// Prepare implements run.Operation.
func (u *Uninstall) Prepare(_ context.Context, e *run.Engine) error { return knownMesh(e, u.Mesh) }

// Next implements run.Operation.
func (u *Uninstall) Next(ctx context.Context, now *run.Situation) (*run.Stage, error) {
	for _, profile := range now.Profiles {
		isTarget := func(p *cleanup.Part) bool { return p.Release != nil && p.Release.Path() == u.Release }
		blocked := now.InProgress(profile.Name, nil)
		if blocked != nil && (u.Release == "" && cmp.Or(u.Mesh, profile.Name) == profile.Name ||
			slices.ContainsFunc(cleanup.FindMesh(now.Inv, profile).Parts, isTarget)) {
			return blocked, nil
		}
	}
	stage, err := u.stage(ctx, now)
	if err != nil {
		return nil, err
	}
	if profile, _ := now.Profile(stage.Plan.Subject); profile != nil && u.Release == "" {
		stage.Forgets = profile.Name
	}
	stage.Plan.Notes = append(stage.Plan.Notes,
		plan.NextBlockers(now.Inv, u.UninstallRequest, now.Setting, stage.Plan)...)
	// What was being done to the whole mesh has nothing left to finish. A part of one has a subject of its own.
	for _, job := range now.Jobs {
		if job.Subject == stage.Plan.Subject && job.Command != u.Command() && job.Subject != "" {
			stage.Ends = append(stage.Ends, job)
		}
	}
	return stage, nil
}

func (u *Uninstall) stage(ctx context.Context, now *run.Situation) (*run.Stage, error) {
	var namespaces []string
	if namespace, _, named := strings.Cut(u.Release, "/"); named {
		namespaces = append(namespaces, namespace)
	}
	planner := func() (*plan.Plan, error) { return plan.Uninstall(now.Inv, u.UninstallRequest, now.Setting) }
	stage, err := planRemoval(ctx, now, planner, namespaces...)
	if err != nil {
		return nil, err
	}
	stage.Followed = verify.Collected(now.Inv, stage.Plan)
	stage.Removed = u.confirmNothingLeft
	return stage, nil
}

func (u *Uninstall) confirmNothingLeft(ctx context.Context, t *steps.Task) error {
	return steps.ConfirmNothingLeft(ctx, t, u.UninstallRequest)
}
