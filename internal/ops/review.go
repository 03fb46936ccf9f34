package ops

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/deploy"
	"github.com/meshctl/meshctl/internal/gitops"
	"github.com/meshctl/meshctl/internal/observe"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/internal/rules/controllers"
	"github.com/meshctl/meshctl/internal/run"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// Review judges the change from the cluster to some of Flux's and Argo CD's objects. It only reads.
type Review struct {
	Input *gitops.Input
	// Source, unless empty, takes the place of their sources. Namespace is that of the objects which name none.
	Source, Namespace string
	// Prune says that the input is complete, so that what it lacks would be removed.
	Prune bool
}

// reviewing is one look at a review.
type reviewing struct {
	Review
	*run.Situation
	sources *deploy.Sources
	result  *run.Result
	titles  []string
	// syncPrunes is set if a sync of Argo CD removes a release, which takes its CRDs too.
	syncPrunes bool
	// asked are all the releases of the input.
	asked []*gitops.Release
}

// Run returns a result also with an error.
func (r Review) Run(ctx context.Context, e *run.Engine) (*run.Result, error) {
	v := &reviewing{
		Review: r, sources: &deploy.Sources{Override: r.Source, Timeout: e.Timeout},
		result: &run.Result{Title: "Review", Impact: new(model.Impact{}.Then(model.Impact{}))},
	}
	err := v.look(ctx, e)
	v.result.Findings.Accept(e.Allow)
	v.result.Findings.Sort()
	if v.result.Status = run.Planned; v.result.Findings.Has(model.Blocker) {
		v.result.Status = run.Blocked
	}
	if len(v.titles) > 0 {
		v.result.Title += ": " + strings.Join(v.titles, "; ")
	}
	return v.result, run.InterruptionOr(ctx, err)
}

func (v *reviewing) look(ctx context.Context, e *run.Engine) error {
	view, err := e.Whole(ctx, observe.Look{Manifests: true, Facts: true})
	if err != nil {
		return err
	}
	records, err := e.Jobs(ctx)
	if unseen := unseenInstalls(view.Inv); len(unseen) > 0 {
		v.result.AddFindings(unseen...)
		return nil
	} else if err != nil {
		return err
	}
	// The checkout holds the value files as they will be, and not as they were.
	view, unknown, err := withApplications(ctx, e.Observer, view, &gitops.Input{}, v.sources)
	if err != nil {
		return err
	}
	v.Situation = e.Situation("review", view, records)
	live, err := v.ask(ctx)
	if err != nil {
		return err
	}
	count := 0
	for _, profile := range e.Profiles {
		m := withoutUninstalled(cleanup.FindMesh(view.Inv, profile))
		declared, concerned := v.resolve(ctx, m)
		if count += concerned; concerned > 0 {
			v.result.AddFindings(unknown...)
		}
		if err := v.judge(ctx, m, declared, v.departing(m, live)); err != nil {
			return err
		}
	}
	v.result.AddNotes(fmt.Sprintf("The input has %s, of which %d of a mesh.", prose.Count(len(v.asked), "release"),
		count))
	return nil
}

// ask works out the releases that the input asks for, and returns those that are deployed now.
func (v *reviewing) ask(ctx context.Context) (live []*gitops.Release, err error) {
	resolver := v.Resolver(ctx, v.Inv, v.Input, v.Namespace)
	v.asked = resolver.Releases()
	if live, err = v.deployedNow(ctx); err != nil {
		return nil, err
	}
	// The input may change only the source or the values of a HelmRelease that it does not have.
	others, err := deployedBy(resolver, v.Inv, model.TypeHelmRelease)
	for _, r := range others {
		if r.UsesInput && !v.Prune && !slices.ContainsFunc(v.asked, r.SharesObject) {
			v.asked = append(v.asked, r)
		}
	}
	for _, r := range v.asked {
		for _, earlier := range live {
			if r.SharesObject(earlier) {
				r.Secrets, r.EarlierOverlay = append(r.Secrets, earlier.Secrets...), earlier.Overlay
			}
		}
	}
	return live, err
}

// concerns reports whether a release is of a mesh, or takes the place of one that is.
func (v *reviewing) concerns(m *cleanup.Mesh, d *deploy.Declared) bool {
	switch part := deploy.PartOf(m, d.Release, nil); {
	case d.Component != nil, part != nil, strings.Contains(d.Chart, "{{") && d.SourceNames(m.Profile):
		return true
	case d.Controller != controllers.ArgoCD || !m.Installed():
		return false
	}
	// An Application can have other sources beside the mesh's.
	return slices.ContainsFunc(managedBy(v.Inv, m, d.Object), func(part *cleanup.Part) bool {
		return part.Installed() && !slices.ContainsFunc(v.asked, func(other *gitops.Release) bool {
			return other.Object == d.Object && slices.ContainsFunc(m.Profile.Components, func(c model.Component) bool {
				return c.Chart == other.Chart && !other.FromGit
			})
		})
	})
}

// resolve returns a mesh's releases with their charts and values, and says how many it has, resolved or not.
func (v *reviewing) resolve(ctx context.Context, m *cleanup.Mesh) (declared []*deploy.Declared, concerned int) {
	var candidates []*deploy.Declared
	var destinations []string
	for _, r := range v.asked {
		if d := (&deploy.Declared{Release: r, Component: componentOf(v.Inv, m, r, v.asked)}); v.concerns(m, d) {
			candidates, destinations = append(candidates, d), append(destinations, r.Destination)
		}
	}
	hosts := len(v.Inv.OfType(model.TypeApplication, model.TypeHelmRelease)) > 0
	meant, found, certain := controllers.Meant(destinations, v.ClusterName, hosts)
	for _, d := range candidates {
		r := d.Release
		switch {
		case !found:
			r.Unresolved = append(r.Unresolved, "the files deploy "+m.Profile.Name+
				" to several clusters, and none is named as this context is; give only this cluster's")
		case r.Destination != meant:
			v.result.AddNotes(fmt.Sprintf("%s deploys to another cluster, and was passed over.", r.Object))
			continue
		case !certain:
			r.Assumed = append(r.Assumed, "this cluster is its destination, "+meant)
		}
		if concerned++; d.Component == nil || r.FromGit && !r.IsVendors(m.Profile) {
			r.Unresolved = append(r.Unresolved, "it deploys "+m.Profile.Name+" by way of "+r.Chart+
				", which is not the vendor's chart")
		} else if slices.ContainsFunc(declared, func(other *deploy.Declared) bool { return other.Path() == r.Path() }) {
			r.Unresolved = append(r.Unresolved, "another object deploys release "+r.Path()+" too")
		}
		if err := v.sources.Resolve(ctx, d); err != nil {
			v.result.AddFindings(model.Finding{
				Code: model.IncompleteScan, Severity: model.Blocker, Object: r.Object,
				Message: fmt.Sprintf("%s could not be judged: %s.", r.Object, strings.TrimSuffix(err.Error(), ".")),
			}.Offering(model.Allow(model.IncompleteScan, "review the rest without it")))
			continue
		}
		v.noteUnknownDependencies(r)
		for _, assumption := range r.Assumed {
			v.result.AddFindings(model.Finding{
				Code: model.Unverified, Severity: model.Warning, Object: r.Object,
				Message: fmt.Sprintf("For %s, this review assumes that %s.", r.Object, assumption),
			})
		}
		declared = append(declared, d)
	}
	return declared, concerned
}

func (v *reviewing) noteUnknownDependencies(r *gitops.Release) {
	for _, path := range r.DependsOn {
		namespace, name, _ := strings.Cut(path, "/")
		if v.Inv.Absent(model.Key{Type: model.TypeHelmRelease, Namespace: namespace, Name: name}) &&
			!slices.ContainsFunc(v.asked, func(other *gitops.Release) bool { return other.Object.Path() == path }) {
			v.result.AddFindings(model.Finding{
				Code: model.MissingPrerequisite, Severity: model.Warning, Object: r.Object,
				Message: fmt.Sprintf("%s would wait for %s, which is in neither the files nor the cluster.", r.Object,
					path),
			})
		}
	}
}

func (v *reviewing) judge(
	ctx context.Context, m *cleanup.Mesh, declared []*deploy.Declared, departing []*cleanup.Part,
) error {
	if len(declared) == 0 {
		return v.judgeRemoval(m, departing)
	}
	want, releases, findings, err := deploy.RenderDeclared(ctx, v.Observer, v.View, m, declared)
	if v.result.AddFindings(findings...); err != nil {
		return err
	} else if len(want.Placement.Releases) == 0 {
		return v.judgeRemoval(m, departing)
	}
	want.Placement.Departing = departing
	var pruneErr error
	p := planReleases(ctx, v.Situation, want, releases, func(p *plan.Plan) {
		if len(departing) > 0 {
			pruneErr = plan.Prune(v.Inv, p, want.Placement, recorded(departing), v.removalOf(departing), v.Setting)
		}
	}).Plan
	var changes []controllers.Change
	for _, r := range v.asked {
		changes = append(changes, controllers.Change{Declaration: r.Declaration})
	}
	var spared []model.Ref
	for _, d := range declared {
		if release := releases.ByPath[d.Path()]; release != nil {
			c := controllers.Change{
				Declaration: d.Declaration, Set: cleanup.Changes(v.Inv, m.Profile, &release.Rendering),
				Writes: p.Deploys(d.Path()), Varying: release.Varying(),
			}
			for _, o := range c.Set.Spared {
				spared = append(spared, o.Ref)
			}
			changes = append(changes, c)
		}
	}
	p.Findings = slices.DeleteFunc(p.Findings, func(f model.Finding) bool {
		adopted := f.Code == model.OwnershipConflict && f.Severity == model.Warning
		return adopted || f.Code == model.CRDRemoval && slices.Contains(spared, f.Object)
	})
	p.Findings = slices.Concat(p.Findings, controllers.Judge(m.Profile, changes), controllers.Apart(v.Inv, m, changes))
	if blocked := v.InProgress(m.Profile.Name, nil); blocked != nil && len(helmSteps(p)) > 0 {
		p.Findings = append(p.Findings, blocked.Plan.Findings...)
	}
	v.add(p, slices.DeleteFunc(helmSteps(p), func(step plan.Step) bool { return !p.Deploys(step.Release) }), departing)
	return pruneErr
}

// add puts a plan into the result, with only the steps that a controller would take too.
func (v *reviewing) add(p *plan.Plan, steps []plan.Step, departing []*cleanup.Part) {
	v.result.AddFindings(controllers.Reworded(p.Findings)...)
	for _, part := range departing {
		if part.Release == nil {
			v.result.AddFindings(model.Finding{
				Code: model.IncompleteScan, Severity: model.Blocker, Object: model.NamespaceRef(part.Namespace),
				Message: "Component " + part.Component.Name +
					" would be removed, and all that goes with it is unknown.",
			}.Offering(model.Allow(model.IncompleteScan, "accept that")))
		}
		v.result.AddNotes(fmt.Sprintf("Component %s, in namespace %s, would be removed.", part.Component.Name,
			part.Namespace))
	}
	if len(steps)+len(departing) > 0 {
		v.result.Steps, v.titles = append(v.result.Steps, steps...), append(v.titles, p.Title)
		*v.result.Impact = v.result.Impact.Then(p.Impact)
	}
}
