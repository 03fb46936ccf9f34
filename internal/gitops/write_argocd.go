package gitops

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/meshctl/meshctl/model"
)

// argoCD writes Applications that sync only when they are told to, and that delete nothing when they go.
func (s *stream) argoCD(mesh Mesh) {
	waves := make([]int, len(mesh.Releases))
	for i, r := range mesh.Releases {
		for _, at := range r.Needs {
			waves[i] = max(waves[i], waves[at]+1)
		}
		name := r.Name
		if slices.ContainsFunc(mesh.Releases[:i], func(earlier Written) bool { return earlier.Name == name }) {
			name += "-" + r.Namespace
		}
		spec := s.application(mesh, r)
		t := model.TypeApplication
		add(s, object[applicationSpec]{t.Group() + "/v1alpha1", t.Kind(), metadata{
			Name: name, Namespace: "argocd", Annotations: map[string]string{syncWave: strconv.Itoa(waves[i])},
		}, &spec})
	}
}

func (s *stream) application(mesh Mesh, r Written) (spec applicationSpec) {
	if len(r.Patches)+len(r.Images) > 0 {
		s.err = fmt.Errorf("release %s/%s has patches or image changes, which Argo CD cannot apply to a chart; make "+
			"them values", r.Namespace, r.Name)
	}
	values, secrets := withoutSecrets(r.Values, "")
	spec.Source = &argoSource{
		RepoURL: strings.TrimPrefix(mesh.Repository, "oci://"), Chart: r.Chart, TargetRevision: r.Version,
		Helm: argoHelm{ReleaseName: r.Name, ValuesObject: values},
	}
	for _, held := range r.Identity {
		secrets = append(secrets, held.Path)
	}
	if len(secrets) > 0 {
		file := "$secrets/" + r.Name + ".yaml"
		spec.Source.Helm.ValueFiles = []string{file}
		spec.Sources, spec.Source = []argoSource{*spec.Source}, nil
		s.note("Argo CD reads no values from a Secret. Application %s does not sync until you add a source with "+
			"ref: secrets, whose file %s.yaml has these: %s.", r.Name, r.Name, strings.Join(secrets, ", "))
	}
	spec.Project, spec.Destination.Server, spec.Destination.Namespace = "default", inCluster, r.Namespace
	spec.SyncPolicy.SyncOptions = []string{
		"CreateNamespace=true", "ServerSideApply=true",
		"RespectIgnoreDifferences=true",
	}
	for _, ref := range r.Varying {
		if path := regenerated(ref.Type()); path != "" {
			spec.IgnoreDifferences = append(spec.IgnoreDifferences, ignoring(ref, path))
		}
	}
	for _, ref := range r.Validators {
		spec.IgnoreDifferences = append(spec.IgnoreDifferences, ignoring(ref, ".webhooks[]?.failurePolicy"))
	}
	return spec
}

func ignoring(ref model.Ref, path string) ignoredDifference {
	return ignoredDifference{
		Group: ref.Type().Group(), Kind: ref.Kind, Name: ref.Name,
		JQPathExpressions: []string{path},
	}
}

// regenerated says where objects of a type hold what depends on a generated certificate.
func regenerated(t model.Type) string {
	switch t {
	case model.TypeSecret:
		return ".data"
	case model.TypeMutatingWebhooks, model.TypeValidatingWebhooks:
		return ".webhooks[]?.clientConfig.caBundle"
	case model.TypeAPIService:
		return ".spec.caBundle"
	case model.TypeCronJob:
		return ".spec.schedule"
	case model.TypeDeployment:
		return `.spec.template.metadata.annotations["checksum/config", "checksum/tls-secrets"]`
	}
	return ""
}
