package ops

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/meshctl/meshctl/internal/deploy"
	"github.com/meshctl/meshctl/internal/input"
	"github.com/meshctl/meshctl/internal/observe"
	"github.com/meshctl/meshctl/internal/run"
	"github.com/meshctl/meshctl/internal/steps"
	"github.com/meshctl/meshctl/internal/store"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// Deploy installs a mesh or upgrades it.
type Deploy struct {
	plan.DeployRequest
	deploy.Inputs
	// Flags, unless nil, are read into the inputs. A saved plan has those already.
	Flags *deploy.Flags `json:"-"`
}

var _ = register(func() run.Operation { return &Deploy{} })

// Command implements run.Operation.
func (d *Deploy) Command() string {
	if d.Upgrade {
		return "upgrade"
	}
	return "install"
}

// Kind implements run.Operation.
func (*Deploy) Kind() string { return "deploy" }

func (d *Deploy) pin(mesh string) { d.Mesh = cmp.Or(d.Mesh, mesh) }

// Prepare implements run.Operation.
func (d *Deploy) Prepare(_ context.Context, e *run.Engine) (err error) {
	if d.Flags != nil {
		if d.Inputs, err = d.Flags.Read(); err != nil {
			return err
		}
		// Standard input can be read only once, and copies of the operation prepare again.
		d.Flags = nil
	}
	return knownMesh(e, d.Mesh)
}

// Look implements run.Operation.
func (*Deploy) Look() observe.Look { return observe.Look{Manifests: true, Facts: true} }

// Next implements run.Operation.
func (d *Deploy) Next(ctx context.Context, now *run.Situation) (*run.Stage, error) {
	if unseen := unseenInstalls(now.Inv); len(unseen) > 0 {
		return now.Refuse("Make a change to a mesh", unseen...), nil
	}
	m, err := now.FindMesh(now.View, d.Mesh)
	if err != nil {
		return nil, err
	} else if m == nil {
		return nil, input.Badf("no mesh is installed; use meshctl install MESH")
	}
	if blocked := now.InProgress(m.Profile.Name, nil); blocked != nil {
		return blocked, nil
	}
	if refusal := plan.Refuse(now.Inv, m, d.DeployRequest, now.Setting); refusal != nil {
		return now.Stage(refusal), nil
	}
	placement, err := plan.Place(now.Inv, m, d.DeployRequest)
	if err != nil {
		return nil, input.Bad(err)
	}
	return d.stage(ctx, now, deploy.Wanted{DeployRequest: d.DeployRequest, Mesh: m, Placement: placement}, nil)
}

// stage renders the releases and plans them. more, unless nil, adds to the plan.
func (d *Deploy) stage(
	ctx context.Context, now *run.Situation, want deploy.Wanted, more func(*plan.Plan),
) (*run.Stage, error) {
	releases, err := d.render(ctx, now, want)
	if err != nil {
		return nil, err
	}
	digest, chartsDigest, err := d.Digests(d.Revision)
	if err != nil {
		return nil, err
	}
	name := want.Mesh.Profile.Name
	if earlier := now.Earlier[name]; isOtherJob(earlier, digest, chartsDigest) {
		now.Earlier[name] = &store.Record{Started: now.Inv.Time, AnchorKey: earlier.AnchorKey}
		delete(now.Setting.Ledgers, name)
	}
	stage := planReleases(ctx, now, want, releases, more)
	if again, err := releases.Rerender(ctx, now.Inv, want.Placement, stage.Plan); err != nil {
		return nil, err
	} else if again {
		stage = planReleases(ctx, now, want, releases, more)
	}
	stage.Plan.Findings = append(stage.Plan.Findings, d.Guesses(want.Placement)...)
	stage.Digest, stage.ChartsDigest = digest, chartsDigest
	stage.WayBack = stage.Plan.WayBack(want.Mesh, want.Placement, want.Restart)
	return stage, nil
}

// planReleases makes the stage that deploys rendered releases, and proves the result.
func planReleases(
	ctx context.Context, now *run.Situation, want deploy.Wanted, releases *deploy.Releases, more func(*plan.Plan),
) *run.Stage {
	stage := now.Plan(ctx, releases.DryRun, func() *plan.Plan {
		p := plan.Deploy(now.Inv, want.Mesh, want.DeployRequest, want.Placement, releases.Identity, now.Setting)
		if more != nil {
			more(p)
		}
		return p
	})
	p := stage.Plan
	p.Notes = append(p.Notes, releases.Notes...)
	for _, target := range want.Placement.Releases {
		for _, f := range deploy.Warnings(releases.ByPath[target.Path()]) {
			if !slices.ContainsFunc(p.Findings, func(known model.Finding) bool { return known.Message == f.Message }) {
				p.Findings = append(p.Findings, f)
			}
		}
	}
	p.Findings = append(p.Findings, releases.Foresee(now.Inv, want, p.Deploys)...)
	p.Findings.Accept(now.Allow)
	stage.Releases, stage.ClosingLook = releases.ByPath, steps.Prover(want.DeployRequest).Look
	if generated := releases.Generated; generated != nil {
		stage.AnchorKey = generated.AnchorKey + generated.Anchor
	}
	return stage
}

func (d *Deploy) render(ctx context.Context, now *run.Situation, want deploy.Wanted) (*deploy.Releases, error) {
	profile, plane := want.Mesh.Profile, want.Placement.Plane
	given, err := d.Given(profile, want.Placement)
	if err != nil {
		return nil, input.Bad(err)
	}
	if err := d.Fetch(ctx, want, now.Timeout); err != nil {
		return nil, err
	}
	if !want.Upgrade && plane != nil && plane.Release != nil && plane.Release.DeployedVersion != "" {
		if offered := d.Charts[plane.Component.Chart].AppVersion(); offered != "" && offered != plane.Deployed() {
			return nil, input.Badf("%s %s is installed already; meshctl upgrade takes it to %s",
				profile.Name, plane.Deployed(), offered)
		}
	}
	if want.Restart {
		now.GatherEvidence(ctx, now.Inv, want.Mesh, nil, "")
		if unread := now.AddProxySettings(ctx, now.Inv, want.Mesh); len(unread) > 0 {
			return nil, errors.New(unread[0].Message)
		}
	}
	return d.Render(ctx, now.Observer, now.View, want, given)
}

// isOtherJob reports whether an interrupted run had other charts, and wrote all its releases, so that its baseline
// and backup are out of date. One that stopped between releases is resumed by any other, so that a rollback ends at
// versions that belong together.
func isOtherJob(earlier *store.Record, digest, chartsDigest string) bool {
	if earlier == nil || earlier.Digest == digest || earlier.ChartsDigest == chartsDigest {
		return false
	}
	for _, baseline := range earlier.Ledger.Baselines {
		if baseline.Untouched {
			return false
		}
	}
	return true
}
