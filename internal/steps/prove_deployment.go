package steps

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/internal/observe"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/internal/rules/verify"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// Prover ends a run that deployed releases for a request.
type Prover plan.DeployRequest

// proof is what one fresh look after a deployment has shown.
type proof struct {
	observe.View
	// faults fail the run if they are errors. findings and notes are for the report.
	faults, findings model.Findings
	notes            []string
	proxyVersions    []string
}

// Look ends a run with a fresh look at the whole cluster's health. Only faults in what the run touched fail it.
func (d Prover) Look(ctx context.Context, t *Task, _ []model.Target) error {
	var last proof
	look := observe.Starting
	look.Manifests = true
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
	injected := slices.ContainsFunc(t.Plan.Steps, func(s plan.Step) bool {
		return s.Action == plan.Roll && s.Proxy.Present
	})
	if unproved && injected && !slices.Contains(t.Allow, model.Unverified) {
		return errors.New("the upgrade is done, but injection is unverified, so no workload was restarted; " +
			"--allow unverified restarts them regardless")
	}
	return nil
}

func (d Prover) probe(ctx context.Context, t *Task, now observe.View) (proof, error) {
	m, err := t.FindMesh(now, strings.Fields(t.Plan.Subject)[0])
	if err != nil {
		return proof{}, err
	}
	inv, injectors := now.Inv, m.Injectors(now.Inv)
	t.GatherEvidence(ctx, inv, m, injectors, "")
	p := proof{View: now, proxyVersions: checks.InjectedVersions(inv, m)}
	p.findings, p.notes = checks.Injection(inv, m)
	orphans := verify.NewOrphans(t.Before.Inv, inv, t.Saved(), t.Allow)
	p.faults = slices.Concat(p.findings, checks.Webhooks(inv, m, injectors), orphans)
	t.ReadHeldCertificates(ctx, inv, m)
	t.ProbeStarts(ctx, inv, m, "")
	p.findings = append(p.findings, verify.Remaining(inv, t.Plan.Ledger.Rolling,
		slices.Concat(verify.InForce(inv, m), checks.Expiry(inv, m, nil), checks.Unstartable(inv, m)))...)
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
func confirmSettings(ctx context.Context, t *Task, now observe.View) error {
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
