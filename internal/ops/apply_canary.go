package ops

import (
	"context"
	"slices"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/deploy"
	"github.com/meshctl/meshctl/internal/input"
	"github.com/meshctl/meshctl/internal/jobs"
	"github.com/meshctl/meshctl/internal/observe"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/internal/run"
	"github.com/meshctl/meshctl/model"
)

// byCanary plans the next stage of the canaries that lead to the file's version. It returns nil if the change is
// to be made in place.
func (a *Apply) byCanary(
	ctx context.Context, now *run.Situation, want deploy.Wanted, unlisted []*cleanup.Part,
) (*run.Stage, error) {
	m := withoutUninstalled(want.Mesh)
	begun := now.Earlier[canarySubject(m)] != nil
	if a.Abort && !begun && !a.File.Canary {
		return nil, input.Badf("--abort takes back a canary, and the file does not have strategy: canary")
	} else if !begun && !a.Abort {
		if due, err := a.isCanaryDue(ctx, now, m); err != nil || !due {
			return nil, err
		}
	}
	if blockers := beyondCanary(now.View, want, unlisted); len(blockers) > 0 && !a.Abort && len(m.ControlPlanes()) > 0 {
		return now.Refuse("Upgrade "+m.Profile.Name+" by canary", blockers...), nil
	}
	steps := &Stepwise{
		Canary:   Canary{Deploy: a.Deploy, Pacing: a.Pacing, Only: a.Only, As: a.Command(), Resume: a.Resume},
		ByCanary: true, Route: a.Route,
	}
	steps.Mesh = m.Profile.Name
	defer func() { a.Route = steps.Route }()
	return steps.Next(ctx, now)
}

// beyondCanary blocks if a file asks for more than a canary can bring about.
func beyondCanary(v observe.View, want deploy.Wanted, unlisted []*cleanup.Part) model.Findings {
	changes := deploy.BeyondCanary(v, want)
	for _, part := range unlisted {
		if part.Role() != model.RoleControlPlane {
			changes = append(changes, "does not list component "+part.Component.Name+" in namespace "+part.Namespace)
		}
	}
	if len(changes) == 0 {
		return nil
	}
	return model.Findings{jobs.Blocker(model.MissingPrerequisite, model.Ref{},
		"A canary moves what is installed, but the file also "+prose.Some(changes, 10)+".",
		"Apply that by itself, before the new version or after it.")}
}

// isCanaryDue reports whether the file asks for one, and a running control plane has another version.
func (a *Apply) isCanaryDue(ctx context.Context, now *run.Situation, m *cleanup.Mesh) (bool, error) {
	behind := func(version string) bool {
		return slices.ContainsFunc(m.ControlPlanes(), func(plane *cleanup.Part) bool {
			return !deploy.Runs(plane, version) && (plane.Release == nil || plane.Release.EverDeployed())
		})
	}
	if !a.File.Canary || !behind(a.File.Version) {
		return false, nil
	} else if len(a.Steps) > 0 {
		return behind(a.Steps[len(a.Steps)-1]), nil
	}
	// The file may give the version of a chart that brings the running software.
	version, _, err := a.Destination(ctx, m.Profile, now.Timeout)
	return behind(version), err
}
