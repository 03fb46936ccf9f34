package cleanup

import (
	"slices"

	"github.com/meshctl/meshctl/internal/rules/quirks"
	"github.com/meshctl/meshctl/model"
)

// FieldsToRead selects the objects, and names the fields beyond metadata, that rules look at.
func FieldsToRead(profiles []*model.Profile) model.Matches {
	of := func(t model.Type, paths ...string) model.Match {
		m := model.Match{Kind: model.Pattern(t), Fields: map[string]model.Pattern{}}
		for _, path := range paths {
			m.Fields[path] = "*"
		}
		return m
	}
	wanted := model.Matches{
		of(model.TypeApplication, "spec.syncPolicy.automated", "spec.syncPolicy.automated.enabled",
			"spec.syncPolicy.automated.selfHeal",
			"spec.destination.server", "spec.destination.name", "status.resources"),
		of("HorizontalPodAutoscaler.autoscaling", "spec.scaleTargetRef.kind", "spec.scaleTargetRef.name"),
		of(model.TypeHelmRelease, "spec.suspend", "spec.releaseName", "spec.targetNamespace", "spec.storageNamespace"),
		of(typeHelmReleaseV1, "spec.releaseName", "spec.targetNamespace"),
		of(typeKustomization, "spec.suspend"),
		of(model.TypeLease, "spec.holderIdentity"),
	}
	for _, p := range profiles {
		wanted = slices.Concat(wanted, p.Runtime.Home, p.Runtime.Anywhere, p.StrictPolicies, p.Names, p.UserSupplied,
			p.Federated, p.Related, p.Injection.ProbeSelectors)
		if p.Rotation != nil {
			wanted = slices.Concat(wanted, p.Rotation.Delegating, p.Rotation.Outside)
		}
		if p.Revisions != nil {
			wanted = append(wanted, p.Revisions.Gateways...)
		}
		if p.Network != nil {
			wanted = append(wanted, p.Network.Chained...)
		}
		for _, c := range p.Components {
			wanted = append(wanted, c.Markers...)
		}
	}
	return append(wanted.WithFields(), InjectorFields(profiles)...)
}

// InjectorFields is the part of FieldsToRead that it takes to tell which pods should have a proxy.
func InjectorFields(profiles []*model.Profile) (wanted model.Matches) {
	for _, p := range profiles {
		if command := p.Injection.Command; command != nil {
			wanted = append(wanted, *command)
			wanted[len(wanted)-1].Fields = map[string]model.Pattern{quirks.InjectorFlagsField: "*"}
		}
		if name := model.Pattern(p.Injection.ConfigMap); name != "" {
			wanted = append(wanted, model.Match{
				Kind: model.Pattern(model.TypeConfigMap), Name: name + "|" + name + "-*",
				Fields: map[string]model.Pattern{quirks.InjectorPolicyField: "*"},
			})
		}
	}
	return wanted
}
