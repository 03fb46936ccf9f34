package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/deploy"
	"github.com/meshctl/meshctl/internal/input"
	"github.com/meshctl/meshctl/internal/observe"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/internal/run"
	"github.com/meshctl/meshctl/internal/steps"
	"github.com/meshctl/meshctl/internal/store"
	"github.com/meshctl/meshctl/internal/verify"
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
	}
	return knownMesh(e, d.Mesh)
}

// Look implements run.Operation.
func (*Deploy) Look() observe.Look { return observe.Look{Manifests: true} }

// Next implements run.Operation.
func (d *Deploy) Next(ctx context.Context, now *run.Situation) (*run.Stage, error) {
	m, err := now.FindMesh(now.View, d.Mesh)
	if err != nil {
		return nil, err
	} else if m == nil {
		return nil, input.Badf("no mesh is installed; use meshctl install MESH")
	}
	if refusal := plan.Refuse(now.Inv, m, d.DeployRequest, now.Setting); refusal != nil {
		return now.Stage(refusal), nil
	}
	placement, err := plan.Place(now.Inv, m, d.DeployRequest)
	if err != nil {
		return nil, input.Bad(err)
	}
	releases, err := d.render(ctx, now, deploy.Wanted{DeployRequest: d.DeployRequest, Mesh: m, Placement: placement})
	if err != nil {
		return nil, err
	}
	digest, chartsDigest, err := d.Digests(d.Revision)
	if err != nil {
		return nil, err
	}
	if earlier := now.Earlier[m.Profile.Name]; isOtherJob(earlier, digest, chartsDigest) {
		now.Earlier[m.Profile.Name] = &store.Record{Started: now.Inv.Time, AnchorKey: earlier.AnchorKey}
		delete(now.Setting.Ledgers, m.Profile.Name)
	}
	stage := now.Plan(ctx, releases.DryRun, func() *plan.Plan {
		return plan.Deploy(now.Inv, m, d.DeployRequest, placement, releases.Identity, now.Setting)
	})
	stage.Plan.Notes = append(stage.Plan.Notes, releases.Notes...)
	stage.Plan.Findings = append(stage.Plan.Findings, d.Guesses(placement)...)
	stage.Releases = releases.ByPath
	stage.Digest, stage.ChartsDigest = digest, chartsDigest
	stage.ClosingLook = d.prove
	if generated := releases.Generated; generated != nil {
		stage.AnchorKey = generated.AnchorKey + generated.Anchor
	}
	return stage, nil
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
	if !d.Upgrade && plane != nil && plane.Release != nil && plane.Release.DeployedVersion != "" {
		if offered := d.Charts[plane.Component.Chart].AppVersion(); offered != "" && offered != plane.Running() {
			return nil, input.Badf("%s %s is installed already; meshctl upgrade takes it to %s",
				profile.Name, plane.Running(), offered)
		}
	}
	if d.Restart {
		now.GatherEvidence(ctx, now.Inv, want.Mesh, nil, "")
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

// proof is what one fresh look after a deployment has shown.
type proof struct {
	observe.View
	// faults fail the run if they are errors. findings and notes are for the report.
	faults, findings model.Findings
	notes            []string
	proxyVersions    []string
}

// prove ends a run with a fresh look at the whole cluster's health. Only faults in what the run touched fail it.
func (d *Deploy) prove(ctx context.Context, t *steps.Task, _ []model.Target) error {
	var last proof
	look := observe.Look{Types: cluster.DetailedTypes, Manifests: true}
	err := t.UntilAnswering(ctx, func() (model.Findings, error) {
		err := t.Inspect(ctx, look, func(now observe.View) (err error) {
			last, err = d.probe(ctx, t, now)
			return err
		})
		return last.faults, err
	})
	if err != nil {
		return err
	}
	t.Report.AddFindings(last.findings...)
	t.Report.AddNotes(last.notes...)
	t.Prove(last.proxyVersions)
	if err := confirmSettings(ctx, t, last.View); err != nil {
		return err
	}
	unproved := slices.ContainsFunc(last.findings, func(f model.Finding) bool { return f.Code == model.Unverified })
	if unproved && len(t.Plan.Ledger.Rolling) > 0 && !slices.Contains(t.Allow, model.Unverified) {
		return errors.New("the upgrade is done, but injection is unverified, so no workload was restarted; " +
			"--allow unverified restarts them regardless")
	}
	return nil
}

func (d *Deploy) probe(ctx context.Context, t *steps.Task, now observe.View) (proof, error) {
	m, err := t.FindMesh(now, t.Plan.Subject)
	if err != nil {
		return proof{}, err
	}
	inv, injectors := now.Inv, m.Injectors(now.Inv)
	t.GatherEvidence(ctx, inv, m, injectors, "")
	p := proof{View: now, proxyVersions: checks.InjectedVersions(inv, m)}
	p.findings, p.notes = checks.Injection(inv, m)
	orphans := verify.NewOrphans(t.Before.Inv, inv, t.Saved(), t.Allow)
	p.faults = slices.Concat(p.findings, checks.Webhooks(inv, m, injectors), orphans)
	if !d.Upgrade && len(t.Plan.Ledger.ProxySettings) == 0 {
		return p, nil
	}
	upgrade := verify.Upgrade{Ledger: t.Plan.Ledger, Revision: d.Revision}
	for path, release := range t.Releases {
		upgrade.Releases = append(upgrade.Releases, path)
		if release.Component.Role == model.RoleControlPlane && release.ChangesVersion() {
			upgrade.NewVersion = true
		}
	}
	outdated, note := upgrade.OldProxies(inv, m)
	p.findings = append(p.findings, outdated...)
	p.notes = append(p.notes, note)
	return p, nil
}

// confirmSettings is the second witness: Helm's records and the live objects, read afresh, must say what was meant.
func confirmSettings(ctx context.Context, t *steps.Task, now observe.View) error {
	faults := 0
	for _, path := range slices.Sorted(maps.Keys(t.Begun())) {
		if t.Releases[path] == nil {
			continue
		}
		unmet, err := t.Releases[path].Unmet(ctx, now.Inv.Snapshot, now.Records)
		if err != nil {
			return fmt.Errorf("read the settings in force: %w", err)
		}
		for _, loss := range unmet {
			t.Report.AddFindings(verify.Unmet(loss))
			faults++
		}
	}
	if faults > 0 {
		return fmt.Errorf("the releases are written, but the cluster differs from them in %s",
			prose.Count(faults, "place"))
	}
	return nil
}
