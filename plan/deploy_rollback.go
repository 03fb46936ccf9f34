package plan

import (
	"fmt"
	"maps"
	"slices"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/model"
)

// rollbacks undo the job in reverse order. The waits come last, so that one release's trouble does not keep another
// from going back. Only the gateways wait, for the injector that they need.
func (d *deployment) rollbacks() {
	var prior after
	var awaited []model.Ref
	await := func() {
		if len(awaited) > 0 {
			prior, awaited = d.awaitReplaced("only on failure", awaited, OnFailure, prior), nil
		}
	}
	touched := slices.Clone(d.touched)
	slices.Reverse(touched)
	amongGateways := false
	for _, c := range gatewaysLast(touched) {
		baseline := d.plan.Ledger.Baselines[c.Path()]
		if baseline.Deployed == 0 || d.req.NoRollback {
			continue
		}
		if c.Component.Role == model.RoleGateway && !amongGateways {
			amongGateways = true
			await()
		}
		prior = d.add(Step{
			Action: Rollback, Component: "only on failure", ID: string(Rollback) + ":" + c.Path(), When: OnFailure,
			Release: c.Path(), Index: baseline.Deployed,
			Object: c.Existing.Records[0].Ref, Reason: fmt.Sprintf("roll %s back to revision %d",
				c.Release, baseline.Deployed),
			Targets: model.Targets(slices.Concat(c.Unowned, c.Inherited, c.Omitted)),
		}, prior)
		awaited = append(awaited, c.Stored...)
	}
	await()
}

// WayBack is the command that undoes a plan's deployment if that fails and stays as it is, or nil if no one command
// does. A rollback neither removes a release that is new, nor brings back one that was pruned.
func (p *Plan) WayBack(m *cleanup.Mesh, placement *Placement, restart bool) []string {
	isNew := func(b Baseline) bool { return b.Deployed == 0 }
	switch {
	case len(m.Parts) == 0:
		return []string{"meshctl", "uninstall", m.Profile.Name}
	case slices.ContainsFunc(slices.Collect(maps.Values(p.Ledger.Baselines)), isNew),
		len(placement.Departing)+len(placement.Retired) > 0:
		return nil
	case restart:
		return []string{"meshctl", "rollback", m.Profile.Name, "--restart"}
	}
	return []string{"meshctl", "rollback", m.Profile.Name}
}
