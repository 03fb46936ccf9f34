package sketch

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/mesh"
	"github.com/meshctl/meshctl/internal/testing/recorded"
	"github.com/meshctl/meshctl/model"
)

// Scene is a recorded snapshot that changes are made to.
type Scene struct {
	*model.Snapshot
	tb      testing.TB
	objects []*model.Object
}

// Change alters a scene. One that names objects takes a pattern such as "Pod shop/web-*", which must match.
type Change func(*Scene)

// Snapshot returns a recorded scene after some changes.
func Snapshot(tb testing.TB, name string, changes ...Change) *model.Snapshot {
	tb.Helper()
	was := recorded.Scene(tb, name)
	s := &Scene{tb: tb, objects: was.Objects(), Snapshot: &model.Snapshot{
		// Nothing of the recording is new any more.
		Time: was.Time.Add(time.Hour), KubernetesVersion: was.KubernetesVersion, Resources: was.Resources,
		APIVersions: was.APIVersions, Releases: was.Releases, Gaps: was.Gaps,
		Certificates: map[model.Key][]model.Certificate{}, CertificateFaults: map[model.Key][]model.CertificateFault{},
	}}
	All(changes...)(s)
	s.Index(s.objects)
	return s.Snapshot
}

// Named returns the objects that a pattern matches.
func (s *Scene) Named(pattern model.Pattern) []*model.Object {
	s.tb.Helper()
	named := slices.DeleteFunc(slices.Clone(s.objects), func(o *model.Object) bool {
		return !pattern.Matches(o.String())
	})
	if len(named) == 0 {
		s.tb.Fatalf("the scene has no %s", pattern)
	}
	return named
}

// All makes several changes in order.
func All(changes ...Change) Change {
	return func(s *Scene) {
		for _, change := range changes {
			change(s)
		}
	}
}

// Edit alters objects in place.
func Edit(pattern model.Pattern, edit func(*model.Object)) Change {
	return func(s *Scene) {
		for _, o := range s.Named(pattern) {
			edit(o)
		}
	}
}

// Without removes objects.
func Without(pattern model.Pattern) Change {
	return func(s *Scene) {
		gone := s.Named(pattern)
		s.objects = slices.DeleteFunc(s.objects, func(o *model.Object) bool { return slices.Contains(gone, o) })
	}
}

// Add adds an object. path is "namespace/name" or a name, and fields are YAML in flow style.
func Add(apiVersion, kind, path, fields string) Change {
	return func(s *Scene) {
		manifest := Manifest(s.tb, fmt.Sprintf("{apiVersion: %s, kind: %s, %s}", apiVersion, kind, fields))
		namespace, name, namespaced := strings.Cut(path, "/")
		manifest.SetName(cmp.Or(name, path))
		if namespaced {
			manifest.SetNamespace(namespace)
		}
		o, err := cluster.Describe(manifest)
		if err != nil {
			s.tb.Fatal(err)
		}
		o.UID, o.Created = "new "+o.String(), s.Time.Add(-time.Minute)
		s.objects = append(s.objects, o)
		s.serve(o.Type(), apiVersion, namespaced)
		if o.CRD != nil {
			s.serve(o.CRD.Type, o.CRD.Type.Group()+"/"+o.CRD.Storage, o.CRD.Namespaced)
		}
	}
}

// Resource adds an object of a type, with its content as a look reads that. content is YAML in flow style.
func Resource(t model.Type, path, content string) Change {
	return func(s *Scene) {
		Add(strings.TrimPrefix(t.Group()+"/v1", "/"), t.Kind(), path, content)(s)
		added := s.objects[len(s.objects)-1]
		for top, value := range Manifest(s.tb, "{kind: Any, "+content+"}").Object {
			text, err := json.Marshal(value)
			if err != nil {
				s.tb.Fatal(err)
			}
			added.Fields = set(added.Fields, top, string(text))
		}
	}
}

func (s *Scene) serve(t model.Type, apiVersion string, namespaced bool) {
	if _, served := s.Resources[t]; !served {
		plural := strings.ToLower(t.Kind()) + "s"
		s.Resources[t] = model.Resource{
			Type: t, APIVersion: apiVersion, Plural: plural, Namespaced: namespaced, Removable: true,
		}
		s.APIVersions = append(s.APIVersions, apiVersion, apiVersion+"/"+t.Kind())
	}
}

// AddCRD adds a namespaced CRD that serves v1.
func AddCRD(kind, group string) Change {
	return Add("apiextensions.k8s.io/v1", "CustomResourceDefinition", strings.ToLower(kind)+"s."+group, fmt.Sprintf(
		`spec: {group: %s, scope: Namespaced, names: {kind: %s}, versions: [{name: v1, served: true, storage: true}]},
		status: {storedVersions: [v1], conditions: [{type: Established, status: "True"}]}`, group, kind))
}

// AddWebhook adds a fail-closed validator of every write to some resources, with an entry for each Service.
func AddWebhook(name, resources string, services ...string) Change {
	var entries []string
	for _, service := range services {
		namespace, serviceName, _ := strings.Cut(service, "/")
		entries = append(entries,
			fmt.Sprintf(`{name: %s.example.com, clientConfig: {service: {namespace: %s, name: %[1]s}},
			rules: [{apiGroups: ["*"], apiVersions: ["*"], operations: ["*"], resources: [%[3]s]}]}`,
				serviceName, namespace, resources))
	}
	return Add("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", name,
		"webhooks: ["+strings.Join(entries, ", ")+"]")
}

// set gives a key a value in a copy of a map, or with "" takes it out.
func set(entries map[string]string, key, value string) map[string]string {
	changed := map[string]string{}
	maps.Copy(changed, entries)
	changed[key] = value
	if value == "" {
		delete(changed, key)
	}
	return changed
}

// Label sets a label, or with "" removes it.
func Label(pattern model.Pattern, key, value string) Change {
	return Edit(pattern, func(o *model.Object) { o.Labels = set(o.Labels, key, value) })
}

// Annotate sets an annotation, or with "" removes it.
func Annotate(pattern model.Pattern, key, value string) Change {
	return Edit(pattern, func(o *model.Object) { o.Annotations = set(o.Annotations, key, value) })
}

// Field sets one of the fields that a look reads beyond metadata.
func Field(pattern model.Pattern, path, value string) Change {
	return Edit(pattern, func(o *model.Object) { o.Fields = set(o.Fields, path, value) })
}

// Held gives objects a finalizer.
func Held(pattern model.Pattern, finalizer string) Change {
	return Edit(pattern, func(o *model.Object) { o.Finalizers = append(o.Finalizers, finalizer) })
}

// Deleted makes objects terminating since some time ago.
func Deleted(pattern model.Pattern, ago time.Duration) Change {
	return func(s *Scene) { Edit(pattern, func(o *model.Object) { o.Deleted = s.Time.Add(-ago) })(s) }
}

// Owned gives objects a further owner.
func Owned(pattern, owner model.Pattern) Change {
	return func(s *Scene) {
		parent := s.Named(owner)[0]
		Edit(pattern, func(o *model.Object) {
			o.Owners = append(o.Owners, model.Owner{Type: parent.Type(), Name: parent.Name, UID: parent.UID})
		})(s)
	}
}

// Converted makes a CRD convert through a Service, and prefer a version that it does not store.
func Converted(crd model.Pattern, namespace, service string) Change {
	return func(s *Scene) {
		definition := s.Named(crd)[0].CRD
		definition.Conversion = &model.Backend{Namespace: namespace, Name: service, Port: 443}
		resource := s.Resources[definition.Type]
		resource.APIVersion = definition.Type.Group() + "/v9"
		s.Resources[definition.Type] = resource
	}
}

// Unready takes away the endpoints of a Service, named "namespace/name".
func Unready(service string) Change {
	return Edit(model.Pattern("EndpointSlice "+service+"-*"), func(o *model.Object) { o.Endpoints.Ready = 0 })
}

// Forbidden makes a type one that the credentials may not list.
func Forbidden(t model.Type) Change {
	return func(s *Scene) {
		s.Gaps = append(s.Gaps, model.Gap{Type: t, Forbidden: true, Cause: "forbidden"})
		s.objects = slices.DeleteFunc(s.objects, func(o *model.Object) bool { return o.Type() == t })
	}
}

// Warned adds a warning event about an object.
func Warned(pattern model.Pattern, reason, message string) Change {
	return func(s *Scene) {
		event := model.Event{
			Object: s.Named(pattern)[0].Key(), Reason: reason, Message: message, Count: 5, Last: s.Time,
		}
		s.Events = append(s.Events, event)
	}
}

// Release alters the release of a name.
func Release(name string, edit func(*model.Release)) Change {
	return func(s *Scene) {
		i := slices.IndexFunc(s.Releases, func(r *model.Release) bool { return r.Name == name })
		if i < 0 {
			s.tb.Fatalf("the scene has no release %s", name)
		}
		edit(s.Releases[i])
	}
}

// Shipped makes objects part of a release.
func Shipped(pattern model.Pattern, release string) Change {
	return func(s *Scene) {
		Release(release, func(r *model.Release) {
			for _, o := range s.Named(pattern) {
				r.Objects = append(r.Objects, model.Declared{Ref: o.Ref, Chart: r.Chart})
			}
		})(s)
	}
}

// WithoutHelm leaves a scene as the vendor's own tool would have installed it.
func WithoutHelm(s *Scene) {
	s.Releases = nil
	All(
		Without("Secret *sh.helm.release.v1.*"),
		Annotate("*", model.ReleaseNameAnnotation, ""), Annotate("*", model.ReleaseNamespaceAnnotation, ""),
	)(s)
}

// Profiles returns the built-in profiles.
func Profiles(tb testing.TB) []*model.Profile {
	tb.Helper()
	profiles, err := mesh.Profiles(nil)
	if err != nil {
		tb.Fatal(err)
	}
	return profiles
}

// Profile returns one of them.
func Profile(tb testing.TB, name string) *model.Profile {
	tb.Helper()
	profiles := Profiles(tb)
	return profiles[slices.IndexFunc(profiles, func(p *model.Profile) bool { return p.Name == name })]
}

// Generated makes a Deployment one that a control plane has made from a Gateway, with the proxy of its pods written in.
func Generated(path string) Change {
	return func(s *Scene) {
		Add("gateway.networking.k8s.io/v1", "Gateway", path, "")(s)
		Owned(model.Pattern("Deployment "+path), model.Pattern("Gateway "+path))(s)
		pod := s.Named(model.Pattern("Pod " + path + "-*"))[0]
		Edit(model.Pattern("Deployment "+path), func(o *model.Object) { o.Workload.Template.Pod = pod.Pod })(s)
	}
}
