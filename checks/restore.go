package checks

import (
	"slices"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/model"
)

// RestoreConflict blocks a restore that would overwrite something.
func RestoreConflict(ref model.Ref, message string) model.Finding {
	return offer(model.Finding{Code: model.RestoreConflict, Severity: model.Blocker, Object: ref, Message: message},
		model.Allow(model.RestoreConflict, "back up what is there, and overwrite it"))
}

// NotRestorable says what of an object a restore does not bring back.
func NotRestorable(o *model.Object, why, remedy string) model.Findings {
	return model.Findings{
		model.Finding{
			Code: model.NotRestorable, Severity: model.Warning, Object: o.Ref, Message: o.String() + ": " + why + ".",
		}.Advised(remedy),
	}
}

// BeyondBackup names what lay outside a saved object, and so outside the backup.
func BeyondBackup(inv *cleanup.Inventory, o *model.Object) model.Findings {
	switch {
	case o.Service != nil && o.Service.LoadBalancer:
		return NotRestorable(o, "its load balancer is made anew, and its address may change",
			"Update the DNS records that name the old address.")
	case o.Type() == model.TypeDeployment && o.Workload != nil && o.Workload.Frozen != "":
		paused := NotRestorable(o, "it comes back paused, and so without pods", "")[0]
		return model.Findings{
			paused.Advised("", "kubectl", "rollout", "resume", "-n", o.Namespace, "deployment/"+o.Name),
		}
	case o.Claim == nil || o.Claim.Volume == "":
		return nil
	case inv.Get(model.Key{Type: model.TypeVolume, Name: o.Claim.Volume}) == nil:
		return NotRestorable(o, "its volume and the data on it are gone, so the claim comes back empty",
			"Restore the data from a snapshot of the volume.")
	}
	if holder := inv.Get(model.Key{Type: model.TypeVolume, Name: o.Claim.Volume}).Volume.Claim; holder.Name != "" &&
		holder.Key() != o.Key() {
		return NotRestorable(o, "its volume now belongs to "+holder.String()+", so the claim comes back empty",
			"Copy the data from that claim.")
	}
	return nil
}

// PartialBackup warns of a backup that was begun midway through a job.
// earlier is the one from its start, or "" if there is none.
func PartialBackup(earlier string) model.Findings {
	if earlier == "" {
		return nil
	}
	return model.Findings{model.Finding{
		Code: model.NotRestorable, Severity: model.Warning,
		Message: "This backup was begun when the job was partly done. What was changed before that is in the first " +
			"attempt's backup, on the machine that ran it.",
	}.Advised("Afterwards:", "meshctl", "restore", earlier)}
}

// NewReleases says that the releases which a run installed stay, and how each is removed.
func NewReleases(m *cleanup.Mesh, installed []string) model.Findings {
	added := slices.DeleteFunc(slices.Clone(m.Parts), func(p *cleanup.Part) bool {
		return p.Release == nil || !slices.Contains(installed, p.Release.Path())
	})
	planes := m.ControlPlanes()
	whole := len(planes) > 0 && !slices.ContainsFunc(planes, func(p *cleanup.Part) bool {
		return !slices.Contains(added, p)
	})
	var findings model.Findings
	for _, p := range added {
		target := []string{"--release", p.Release.Path()}
		if whole {
			target = []string{m.Profile.Name}
		} else if p.Role() == model.RoleControlPlane && p.Revision != "" {
			target = []string{m.Profile.Name, "--revision", p.Revision}
		}
		findings = append(findings, model.Finding{
			Code: model.NotRestorable, Severity: model.Warning, Object: releaseRef(p.Release),
			Message: "Release " + p.Release.Path() + " came with the run, and a restore leaves it in place.",
		}.Advised("To remove it:", append([]string{"meshctl", "uninstall"}, target...)...))
	}
	return findings
}

// Terminating blocks a plan that needs an object which is still being deleted.
func Terminating(o *model.Object) model.Finding {
	remedy := advice("Wait for it, or see what holds it:", "meshctl", "cleanup", "--plan")
	if o.Type() == model.TypeNamespace {
		remedy = advice("", "meshctl", "repair-namespace", o.Name)
	}
	return model.Finding{
		Code: model.TerminatingObject, Severity: model.Blocker, Object: o.Ref,
		Message: o.String() + " is still being deleted.",
	}.Advised(remedy.Text, remedy.Command...)
}
