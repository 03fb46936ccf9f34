package checks

import (
	"fmt"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/model"
)

// Prerequisites blocks on what the charts need and neither they nor the cluster have.
func Prerequisites(inv *cleanup.Inventory, m *cleanup.Mesh, changes []*cleanup.Changeset) model.Findings {
	var findings model.Findings
	shipped, kinds := map[string]bool{}, map[model.Type]bool{}
	for _, c := range changes {
		for _, o := range c.Objects {
			if o.CRD != nil {
				shipped[o.Name] = !slices.Contains(c.Omitted, inv.Get(o.Key()))
				kinds[o.CRD.Type] = true
			}
		}
	}
	missing := func(ref model.Ref, message, remedy string) model.Finding {
		return model.Finding{
			Code: model.MissingPrerequisite, Severity: model.Blocker, Object: ref, Message: message,
		}.Advised(remedy)
	}
	for _, c := range changes {
		if c.NeedsKubernetes != "" {
			findings = append(findings, missing(model.Ref{},
				fmt.Sprintf("Chart %s %s needs Kubernetes %s, and the cluster runs %s.",
					c.Component.Chart, c.ChartVersion, c.NeedsKubernetes, inv.KubernetesVersion),
				"Choose another --version, or upgrade the cluster."))
		}
		for _, o := range c.Objects {
			if !kinds[o.Type()] && !slices.Contains(inv.APIVersions, o.APIVersion+"/"+o.Kind) {
				findings = append(findings, missing(o.Ref,
					fmt.Sprintf("The cluster does not serve %s %s, which release %s needs.",
						o.APIVersion, o.Kind, c.Path()), "Install its CRD, or turn it off in the values."))
			}
		}
		for _, p := range m.Profile.Prerequisites {
			if c.Component.Role == model.RoleControlPlane && (p.Versions == "" || p.Versions.Matches(c.AppVersion)) &&
				!shipped[p.CRD] {
				findings = append(findings, prerequisite(inv, m, p, c.AppVersion)...)
			}
		}
	}
	return findings
}

// prerequisite judges one CRD that a version of the mesh needs.
func prerequisite(inv *cleanup.Inventory, m *cleanup.Mesh, p model.Prerequisite, version string) model.Findings {
	f := model.Finding{Code: model.MissingPrerequisite, Object: model.CRDRef(p.CRD)}.Advised(p.Remedy)
	// If the running version lacks it just as much, the change makes nothing worse.
	harmless := len(m.ControlPlanes()) > 0 && (p.Versions == "" || p.Versions.Matches(m.Version()))
	mesh, crd := m.Profile.Title+" "+version, inv.Get(f.Object.Key())
	switch {
	case crd == nil && (p.Optional || !inv.Absent(f.Object.Key())):
		return nil
	case crd == nil:
		f.Message = fmt.Sprintf("%s needs CRD %s.", mesh, p.CRD)
	case p.Serves != "" && !slices.Contains(crd.CRD.Served, p.Serves) && m.PartOf(inv, crd) == nil:
		f.Message = fmt.Sprintf("%s needs CRD %s to serve %s, and it serves only %s.",
			mesh, p.CRD, p.Serves, prose.Some(crd.CRD.Served, 4))
	case p.MinBundle != "" && olderBundle(crd, p.MinBundle):
		instances := inv.OfType(crd.CRD.Type)
		f.Message = fmt.Sprintf("%s ignores CRD %s unless it is from Gateway API %s or later. It has %s.",
			mesh, p.CRD, p.MinBundle, prose.Count(len(instances), "instance"))
		f.Related = refs(instances)
		if len(instances) == 0 {
			f.Severity = model.Info
			return model.Findings{f}
		}
		harmless = harmless || len(m.ControlPlanes()) == 0
	default:
		return nil
	}
	f.Severity = blockUnless(harmless)
	return model.Findings{offer(f, model.Allow(model.MissingPrerequisite, "go on without it"))}
}

// olderBundle counts a release candidate as its release, and a CRD that names none as older.
func olderBundle(crd *model.Object, least string) bool {
	bundle, _, _ := strings.Cut(crd.Annotations["gateway.networking.k8s.io/bundle-version"], "-")
	_, err := semver.NewVersion(bundle)
	return err != nil || IsDowngrade(least, bundle)
}
