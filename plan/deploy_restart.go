package plan

import (
	"crypto/x509"
	"slices"
	"time"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/model"
)

// reload reports the mesh's own workloads whose pods would not see their new settings, and rolls them if it may.
func (d *deployment) reload(prior after) after {
	var changing, replaced []model.Key
	for _, c := range d.written {
		changing = append(changing, c.NewData...)
		for _, o := range c.Objects {
			if o.NewPods {
				replaced = append(replaced, o.Key())
			}
		}
	}
	lags := slices.DeleteFunc(checks.Lags(d.inv, d.mesh, changing), func(lag checks.Lag) bool {
		return slices.Contains(replaced, lag.Ref.Key())
	})
	if !d.req.Restart {
		d.report(checks.NotInForce(d.mesh, lags))
		return prior
	}
	return d.reloads(d.mesh, lags, prior)
}

// restart rolls the workloads whose proxies the deployment leaves outdated, if that was asked for.
func (d *deployment) restart(plane *cleanup.Changeset, identity *model.IdentityChange, prior after) {
	if d.placement.Beside != nil || !d.req.Restart && (!d.placement.Reverse || len(d.touched) == 0) {
		return
	}
	coming := checks.Upcoming{Plane: d.placement.Plane}
	if coming.Plane != nil && d.placement.Plane.Deployed() != plane.AppVersion {
		coming.Version = plane.AppVersion
	}
	coming.NewTrust = identity != nil &&
		!slices.EqualFunc(identity.Anchors, identity.LiveAnchors, (*x509.Certificate).Equal)
	if len(d.plan.Ledger.ProxySettings) > 0 {
		coming.NewSettings = d.inv.Time.Add(time.Minute)
		if !slices.Contains(d.written, plane) && plane.Existing != nil {
			coming.NewSettings = plane.Existing.Updated
		}
	}
	drifts := slices.DeleteFunc(checks.Drifts(d.inv, d.mesh, coming), func(drift checks.Drift) bool {
		part := d.mesh.PartOf(d.inv, drift.Pods[0])
		if d.placement.Reverse && part != nil && part.Role() == model.RoleExtension {
			// It goes back ahead of the injector, and so comes back with the proxy that is being left.
			return !d.req.Restart && drift.Code != model.ProxyOutdated
		}
		// The upgrade itself replaces the pods of the mesh's other components, unless only the injector's settings
		// change.
		return !d.req.Restart || len(d.touched) > 0 && part != nil &&
			(coming.Version != "" || coming.NewSettings.IsZero())
	})
	rolls := d.restarts(d.mesh, drifts)
	if len(rolls) > 0 && len(prior) == 0 {
		prior = d.add(Step{
			Action: Probe, Component: "verify", Mesh: d.mesh.Profile.Name,
			Reason: "injection must work before pods are replaced",
		}, nil)
	}
	d.roll(rolls, 0, d.resumeWaves(d.mesh, rolls, prior))
}
