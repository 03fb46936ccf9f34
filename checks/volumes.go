package checks

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/model"
)

// VolumeData blocks the deletion of a claim whose volume would be erased with it.
func VolumeData(inv *cleanup.Inventory, going []*model.Object) model.Findings {
	var findings model.Findings
	for _, o := range going {
		if o.Claim == nil || o.Claim.Volume == "" || o.Terminating() {
			continue
		}
		if owner, ok := o.Controller(); ok && owner.Type == model.TypePod {
			continue // An ephemeral volume never outlives its pod.
		}
		key := model.Key{Type: model.TypeVolume, Name: o.Claim.Volume}
		volume := inv.Get(key)
		f := model.Finding{Code: model.VolumeData, Severity: model.Blocker, Object: o.Ref}
		if volume != nil && volume.Volume.Retained {
			f.Severity = model.Info
			f.Message = fmt.Sprintf("%s goes; its volume %s and the data on it are retained.", o.Ref, key.Name)
			findings = append(findings, f)
			continue
		}
		f.Message = fmt.Sprintf("Deleting %s would erase volume %s. No backup holds the data on it.", o.Ref, key.Name)
		if volume == nil {
			f.Message = fmt.Sprintf("Deleting %s may erase volume %s, whose reclaim policy could not be read.",
				o.Ref, key.Name)
		}
		retain := `{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}`
		f = f.Advised("To keep the data:", "kubectl", "patch", "pv", key.Name, "-p", retain)
		findings = append(findings, offer(f, model.Allow(model.VolumeData, "lose the data")))
	}
	return findings
}

// StatefulData is VolumeData for a teardown, which can also keep a control plane's claims.
func StatefulData(inv *cleanup.Inventory, r *cleanup.Removal) model.Findings {
	findings := VolumeData(inv, r.Going())
	for i, f := range findings {
		if profile := r.Scope.Profile(); profile != nil && profile.Stateful.Any(inv.Get(f.Object.Key())) {
			f.Message += " The Secrets that open its data go with it, into the backup."
			findings[i] = offer(f, append([]model.Choice{
				choice("keep the claims and those Secrets", "--keep-volumes"),
			}, f.Choices...)...)
		}
	}
	return findings
}

// VolumeDrivers blocks the removal of software that serves existing volumes.
func VolumeDrivers(inv *cleanup.Inventory, r *cleanup.Removal) model.Findings {
	volumes := map[string][]*model.Object{}
	for _, o := range inv.OfType(model.TypeVolume) {
		for _, driver := range slices.Compact([]string{o.Volume.Driver, o.Volume.Provisioner}) {
			if driver != "" {
				volumes[driver] = append(volumes[driver], o)
			}
		}
	}
	var findings model.Findings
	for _, driver := range slices.Sorted(maps.Keys(volumes)) {
		i := slices.IndexFunc(r.Parts, func(p *cleanup.Part) bool { return servesVolumes(inv, p, driver) })
		if i < 0 {
			continue
		}
		served := refs(volumes[driver])
		findings = append(findings, offer(model.Finding{
			Code: model.VolumeData, Severity: model.Blocker, Object: served[0], Related: served,
			Message: fmt.Sprintf("%s brings the volume driver %s, which serves %s. "+
				"Without it they may be neither mounted nor deleted, and no backup holds their data.",
				r.Parts[i].Name, driver, prose.Some(served, examples)),
		}.Advised("Move the data to other volumes first."),
			model.Allow(model.VolumeData, "remove the driver regardless")))
	}
	return findings
}

func servesVolumes(inv *cleanup.Inventory, p *cleanup.Part, driver string) bool {
	if registration := inv.Get(model.Key{Type: "CSIDriver.storage.k8s.io", Name: driver}); registration != nil {
		if slices.Contains(p.Objects, inv.Root(registration)) {
			return true
		}
		// An application may well name the platform's driver, in a StorageClass of its own.
		owner := inv.ReleaseOf(inv.Root(registration))
		platforms := registration.Labels["addonmanager.kubernetes.io/mode"] != "" ||
			registration.Labels[model.ManagedByLabel] == "EKS"
		if owner != nil && owner != p.Release || platforms {
			return false
		}
	}
	runs := p.Release != nil && slices.ContainsFunc(p.Release.Objects, func(d model.Declared) bool {
		return d.Type().RunsPods() || d.Type() == model.TypeCRD
	})
	return runs && registers(p.Release, driver)
}

// registers reports whether a name that software gave itself at run time is a release's: its manifests have it, or it
// lies under one of its CRDs' groups.
func registers(release *model.Release, name string) bool {
	domain, _, _ := strings.Cut(name, "/")
	return slices.Contains(release.Mentions, name) || slices.ContainsFunc(release.Objects, func(d model.Declared) bool {
		_, group, _ := strings.Cut(d.Name, ".")
		return d.Type() == model.TypeCRD && strings.HasSuffix("."+domain, "."+group)
	})
}
