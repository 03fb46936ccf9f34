package ops

import (
	"context"
	"fmt"
	"slices"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/deploy"
	"github.com/meshctl/meshctl/internal/input"
	"github.com/meshctl/meshctl/internal/installation"
	"github.com/meshctl/meshctl/internal/observe"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/internal/rules/verify"
	"github.com/meshctl/meshctl/internal/run"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// Blocking ends the verdict on two files if applying the new one would block.
const Blocking = ", and applying the change would block"

// Comparison is what one environment would go through. A file without environments has one, with no name.
type Comparison struct {
	Environment string
	*run.Result
}

// Against compares an installation file with an earlier one. Each result is Failed if they differ.
func (o Offline) Against(ctx context.Context, choice FileChoice, earlier string) (all []Comparison, err error) {
	observer, next, err := o.read(choice.Path)
	if err != nil {
		return nil, err
	}
	old, err := installation.Read(earlier, observer.Profiles)
	if err != nil {
		return nil, err
	} else if old.Mesh != next.Mesh {
		return nil, input.Badf("%s is for %s, and %s for %s", earlier, old.Mesh, choice.Path, next.Mesh)
	}
	pairs := installation.Pair(old, next)
	if name := choice.Environment; name != "" {
		pairs = slices.DeleteFunc(pairs, func(p installation.Change) bool { return p.Name != name })
		if len(pairs) == 0 {
			_, err := next.Named(name)
			return nil, err
		}
	}
	for _, pair := range pairs {
		result := &run.Result{Title: "Compare " + choice.Path + " with " + earlier, Status: run.Succeeded}
		for _, message := range pair.Differences {
			result.AddFindings(model.Finding{Code: model.Drift, Severity: model.Warning, Message: message})
		}
		if pair.Next != nil {
			result.AddFindings(next.Contested(pair.Name)...)
			if err := o.compare(ctx, observer, pair, choice.Source, result); err != nil && pair.Name != "" {
				return nil, fmt.Errorf("environment %s: %w", pair.Name, err)
			} else if err != nil {
				return nil, err
			}
		}
		if len(result.Steps)+len(pair.Differences) > 0 ||
			slices.ContainsFunc(result.Findings, func(f model.Finding) bool {
				return f.Severity == model.Blocker || f.Code == model.TrustAnchorChange
			}) {
			result.Status, result.Refusal = run.Failed, "the files differ"
		}
		if result.Findings.Has(model.Blocker) {
			result.Refusal += Blocking
		}
		all = append(all, Comparison{pair.Name, result})
	}
	return all, nil
}

// needNoCluster are the findings of a plan that charts and values alone decide.
var needNoCluster = []model.Code{
	model.VersionSkip, model.CRDRemoval, model.StoredVersion, model.ConfigInvalid, model.BreakingChange, model.Retired,
	model.CarriedValue, model.SettingLost, model.OwnershipConflict, model.RevisionInUse, model.GuessedVersion,
	model.OrphanedWebhook, model.OrphanedAPIService, model.UnlistedComponent,
}

// compare plans the new file on a cluster that holds only what the old one installs.
func (o Offline) compare(
	ctx context.Context, observer *observe.Observer, pair installation.Change, source string, result *run.Result,
) error {
	if pair.Old != nil && pair.Old.Same(pair.Next) && (source != "" || pair.Old.Charts == pair.Next.Charts) {
		return nil
	}
	before, after := deploy.Inputs{}, deploy.FromFile(pair.Next, source)
	if pair.Old != nil {
		before = deploy.FromFile(pair.Old, source)
	}
	v, err := before.Imagine(ctx, observer, o.KubernetesVersion, o.Timeout)
	if err != nil {
		return fmt.Errorf("the earlier file: %w", err)
	}
	profile, _ := observer.Profile(pair.Next.Mesh)
	result.AddFindings(deploy.IdentityChanges(profile, pair.Old, pair.Next)...)
	result.AddFindings(deploy.NewMarkers(pair.Old, pair.Next)...)
	m := cleanup.FindMesh(v.Inv, profile)
	want, unlisted, err := deploy.Place(v.Inv, m, pair.Next)
	if err == nil {
		err = after.Fetch(ctx, want, o.Timeout)
	}
	if err != nil {
		return err
	}
	want.Placement.Departing = unlisted
	releases, err := after.RenderImagined(ctx, observer, v, want)
	if err != nil {
		return err
	}
	p := plan.Deploy(v.Inv, m, want.DeployRequest, want.Placement, nil, plan.Setting{Profiles: observer.Profiles})
	findings := slices.Concat(p.Findings, releases.Foresee(v.Inv, want, p.Deploys), after.Guesses(want.Placement))
	for _, part := range unlisted {
		findings = append(findings, verify.Unlisted(part))
	}
	for _, target := range want.Placement.Releases {
		release := releases.ByPath[target.Path()]
		findings = append(findings, deploy.Warnings(release)...)
		if changes := release.ValuesAgainst(release.Earlier()); len(changes) > 0 && release.Existing != nil {
			result.AddNotes("Values of release " + release.Path() + ": " + prose.Some(changes, 20) + ".")
		}
	}
	byCanary := pair.Next.Canary && want.Placement.Plane != nil && !deploy.Runs(want.Placement.Plane, pair.Next.Version)
	if byCanary {
		// It goes by steps where the distance needs that.
		findings = slices.DeleteFunc(findings, func(f model.Finding) bool { return f.Code == model.VersionSkip })
		findings = slices.Concat(findings, beyondCanary(v, want, unlisted),
			checks.VersionStep(profile, model.Ref{}, m.Version(), after.LeadVersion(profile), 0))
		p.Title += ", by canary"
	}
	for _, f := range findings {
		if slices.Contains(needNoCluster, f.Code) || f.Code == model.MissingPrerequisite && f.Object == (model.Ref{}) {
			if f.Choices = nil; f.Code == model.VersionSkip && len(f.Advice.Command) > 0 {
				f.Advice = model.Advice{Text: "Give each minor version a commit of its own."}
				if profile.Revisions != nil {
					f.Advice.Text += " With strategy: canary, one commit can cross several."
				}
			}
			result.AddFindings(f.Advised(f.Advice.Text, f.Advice.Command...))
		}
	}
	if result.Steps = helmSteps(p); len(result.Steps) > 0 {
		result.Notes = slices.Insert(result.Notes, 0, p.Title+".")
	}
	for i, step := range result.Steps {
		if byCanary && step.Release == want.Placement.Plane.Release.Path() {
			result.Steps[i].Reason = "install a new revision, move everything to it, and remove the old one"
			result.AddNotes("The gateways, the node agents and every workload with a sidecar get new pods.")
		}
	}
	if workloads := releases.NewPods(want.Placement); len(workloads) > 0 && !byCanary {
		result.AddNotes("These get new pods: " + prose.Some(workloads, 10) + ".")
	}
	return nil
}

// helmSteps returns those of a plan that deploy a release or one of its CRDs, with no order among them.
func helmSteps(p *plan.Plan) (steps []plan.Step) {
	for _, step := range p.Steps {
		if step.When == "" && slices.Contains([]plan.Action{plan.Install, plan.Upgrade, plan.ApplyCRD}, step.Action) {
			step.After, step.UID = []string{}, ""
			steps = append(steps, step)
		}
	}
	return steps
}
