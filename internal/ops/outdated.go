package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/deploy"
	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/internal/input"
	"github.com/meshctl/meshctl/internal/mesh"
	"github.com/meshctl/meshctl/internal/observe"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/internal/rules/support"
	"github.com/meshctl/meshctl/internal/run"
	"github.com/meshctl/meshctl/model"
)

// Outdated says what is due of the installed meshes. It only reads.
type Outdated struct {
	Mesh, Source, Kubernetes string
	Within                   time.Duration
}

// offersTime bounds the wait for a repository, since the answer can do without.
const offersTime = 15 * time.Second

// Run returns a result also with an error. If something is due, the result is Failed without one.
func (o Outdated) Run(ctx context.Context, e *run.Engine) (outlooks []model.Outlook, result *run.Result, err error) {
	result = &run.Result{}
	if o.Kubernetes != "" && support.KubernetesLine(o.Kubernetes) == "" {
		return nil, result, input.Badf("--kube-version %q is not a version of Kubernetes, such as 1.35", o.Kubernetes)
	} else if err := knownMesh(e, o.Mesh); err != nil {
		return nil, result, err
	}
	err = e.Inspect(ctx, observe.Workloads, func(v observe.View) error {
		outlooks, result = nil, &run.Result{Title: "What is due", Status: run.Succeeded}
		if unseen := unseenInstalls(v.Inv); len(unseen) > 0 {
			return fmt.Errorf("the answer would be incomplete: %s", unseen[0].Message)
		}
		for _, profile := range e.Profiles {
			if m := cleanup.FindMesh(v.Inv, profile); cmp.Or(o.Mesh, profile.Name) == profile.Name {
				found, err := o.ask(ctx, e, v.Inv, m, result)
				if outlooks = append(outlooks, found...); err != nil {
					return err
				}
			}
		}
		return nil
	})
	if len(outlooks) == 0 && err == nil {
		result.AddNotes("No control plane of " + cmp.Or(o.Mesh, "a mesh") + " is installed.")
	}
	if due := len(result.Findings.With(model.Error)); due > 0 {
		result.Status, result.Refusal = run.Failed, prose.Count(due, "thing")+" due"
	}
	return outlooks, result, run.InterruptionOr(ctx, err)
}

func (o Outdated) ask(
	ctx context.Context, e *run.Engine, inv *cleanup.Inventory, m *cleanup.Mesh, result *run.Result,
) (outlooks []model.Outlook, err error) {
	if len(m.ControlPlanes()) == 0 {
		return nil, nil
	}
	e.ReadCertificates(ctx, inv.Snapshot, checks.CertificateSources(inv, m, nil))
	e.ReadHeldCertificates(ctx, inv, m)
	for key, faults := range inv.CertificateFaults {
		if len(faults) > 0 && faults[0].DataKey == "" {
			return nil, fmt.Errorf("the answer would be incomplete: read %s: %s", key, faults[0].Cause)
		}
	}
	q := support.Question{
		Profile: m.Profile, Calendar: mesh.Facts(m.Profile.Name).Support, Now: inv.Time, Within: o.Within,
		Kubernetes: inv.KubernetesVersion, NextKubernetes: o.Kubernetes, Certificates: checks.HeldCertificates(inv, m),
	}
	offers, err := deploy.Offers(ctx, m.Profile, o.Source, m.Version(), min(e.Timeout, offersTime))
	if unreachable, is := errors.AsType[*helm.FetchError](err); is {
		result.AddNotes(fmt.Sprintf("The versions on offer are unknown, since %s did not answer: %v",
			unreachable.Source,
			unreachable.Err))
	} else if err != nil && o.Source != "" {
		return nil, input.Bad(err)
	}
	for _, offer := range offers {
		q.Offered = append(q.Offered, offer.Version)
	}
	for _, plane := range m.ControlPlanes() {
		q.Home, q.Version = plane.Namespace, plane.InForce(inv)
		outlook, findings := q.Answer()
		if r := plane.Release; r != nil && r.DeployedChart != plane.Deployed() {
			outlook.Chart = r.DeployedChart
		}
		result.AddFindings(findings...)
		outlooks, q.Certificates = append(outlooks, outlook), nil
	}
	if asOf, err := time.Parse(time.DateOnly, q.Calendar.AsOf); err == nil {
		result.AddNotes(fmt.Sprintf("The dates of %s are as of %s, %s ago. Source: %s.", m.Profile.Title,
			q.Calendar.AsOf, prose.Count(int(inv.Time.Sub(asOf).Hours()/24), "day"), q.Calendar.Source))
	}
	return outlooks, nil
}
