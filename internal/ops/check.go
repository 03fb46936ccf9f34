package ops

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/jobs/rotate"
	"github.com/meshctl/meshctl/internal/mesh"
	"github.com/meshctl/meshctl/internal/observe"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/internal/rules/certmanager"
	"github.com/meshctl/meshctl/internal/rules/foresight"
	"github.com/meshctl/meshctl/internal/rules/references"
	"github.com/meshctl/meshctl/internal/rules/verify"
	"github.com/meshctl/meshctl/internal/run"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// Check asks whether the cluster's webhooks, APIServices and meshes work. It only reads, so it has no stages.
type Check struct {
	Mesh, Namespace string
	Burst           int
	Strict          bool
}

// Run returns a result also with an error. If the check finds a problem, the result is Failed without one.
func (c Check) Run(ctx context.Context, e *run.Engine) (*run.Result, error) {
	result := &run.Result{}
	if err := knownMesh(e, c.Mesh); err != nil {
		return result, err
	}
	now, err := e.Whole(ctx, observe.Look{Facts: true})
	if err == nil {
		err = namespaceExists(now.Inv, c.Namespace)
	}
	if err != nil {
		return result, run.InterruptionOr(ctx, err)
	}
	inv := now.Inv
	var all, running []*cleanup.Mesh
	var titles []string
	for _, profile := range e.Profiles {
		m := cleanup.FindMesh(inv, profile)
		if all = append(all, m); c.Mesh != "" && c.Mesh != profile.Name {
			continue
		}
		result.AddFindings(checks.Unserved(inv, m)...)
		if len(m.ControlPlanes()) > 0 {
			running = append(running, m)
			titles = append(titles, profile.Name+" "+m.InForce(inv))
		}
	}
	result.Title = "Check " + cmp.Or(strings.Join(titles, " and "), "webhooks and APIServices")
	h := e.Health(ctx, inv, running, observe.Probing{Namespace: c.Namespace, Burst: c.Burst})
	if ctx.Err() != nil {
		return result, context.Cause(ctx)
	}
	result.AddFindings(h.Findings...)
	result.AddFindings(checks.DoubleInjection(inv, all, model.Error)...)
	result.AddNotes(h.Notes...)
	for _, m := range running {
		result.AddNotes(rotate.Census(inv, m)...)
		known := mesh.Facts(m.Profile.Name)
		result.AddFindings(references.Check(references.Now(inv, m, known))...)
		result.AddFindings(foresight.Neighbours(inv.Snapshot, known, m.Roles())...)
		if home, err := rotate.Home(m, ""); err == nil && certmanager.WritesIn(inv, home) {
			// What cannot be read is among the blind spots.
			_ = e.Reading(ctx, func(read certmanager.Reader) {
				result.AddFindings(rotate.ReadIdentity(inv, m, home, read).Unarranged()...)
			})
		}
	}
	unseen := verify.BlindSpots(inv, len(running) > 0)
	if len(running) == 0 {
		c.reportNoMesh(result, !unseen.Has(model.Error))
	}
	result.AddFindings(slices.Concat(plan.Survey(inv, e.Profiles), unseen)...)
	result.AddNotes(verify.Coverage(inv, running))
	result.Status = run.Succeeded
	if problems := verify.Problems(result.Findings, c.Strict); problems > 0 {
		result.Status = run.Failed
		result.Refusal = "the check found " + prose.Count(problems, "problem")
	}
	return result, nil
}

// reportNoMesh says what follows from finding no control plane. certain is false if one could lie unseen.
func (c Check) reportNoMesh(result *run.Result, certain bool) {
	if c.Burst > 0 {
		result.AddFindings(model.Finding{
			Code: model.Unverified, Severity: model.Info,
			Message: "The burst is unverified: there is no mesh's injector to send it to.",
		})
	}
	if !certain {
		return
	}
	result.AddNotes("No mesh has a control plane here.")
	if c.Mesh != "" {
		result.AddFindings(model.Finding{
			Code: model.MissingPrerequisite, Severity: model.Error, Message: c.Mesh + " has no control plane here.",
		}.Advised("", "meshctl", "install", c.Mesh))
	}
}
