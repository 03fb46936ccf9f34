package rotate

import (
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/meshctl/meshctl/internal/identity"
	"github.com/meshctl/meshctl/internal/jobs"
	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/internal/rules/certmanager"
	"github.com/meshctl/meshctl/model"
)

// A proxy gets the anchors of the mesh's settings only a moment after it is ready, and so would fail its first calls.
// Those in the signer's own folder come with its certificate. While two are needed, the signer therefore reads a
// folder that has cert-manager's issuer, and both anchors from an annotation of its pod.
const (
	anchorsVolume     = "meshctl-rotation"
	anchorsFolder     = "/etc/meshctl-rotation"
	anchorsAnnotation = "meshctl.io/trust-anchors"
)

// mountAnchors returns what gives a signer that folder if the stage has two anchors, and else takes it away.
func (j Job) mountAnchors(s Snapshot) jobs.Change {
	profile, anchors := s.Mesh.Profile, ""
	if wanted := j.trust().Wanted; s.usesExtraAnchors() && j.Advanced().Stage != "" {
		anchors = identity.Encode(append(wanted, identity.Without(identity.Parse(s.Live.Own), wanted)...)...)
	}
	return func(o *unstructured.Unstructured) error {
		variable := profile.Rotation.FolderVariable
		if variable == "" || apiobject.RefOf(o).Type() != model.TypeDeployment ||
			!profile.Rotation.Signers.Matches(o.GetName()) {
			return nil
		}
		return mount(o, variable, anchors, anchorsSource(profile.Issuers[0]))
	}
}

func anchorsSource(issuer model.Issuer) corev1.Volume {
	file := func(keys model.Pattern) string {
		first, _, _ := strings.Cut(string(keys), "|")
		return first
	}
	projected := &corev1.ProjectedVolumeSource{
		DefaultMode: new(corev1.ProjectedVolumeSourceDefaultMode),
		Sources: []corev1.VolumeProjection{
			{Secret: &corev1.SecretProjection{
				LocalObjectReference: corev1.LocalObjectReference{Name: issuer.Secret},
				Items: []corev1.KeyToPath{
					{Key: certmanager.CertificateKey, Path: file(issuer.Certificate)},
					{Key: certmanager.CertificateKey, Path: file(issuer.Chain)},
					{Key: certmanager.PrivateKey, Path: file(issuer.Key)},
				},
			}},
			{DownwardAPI: &corev1.DownwardAPIProjection{Items: []corev1.DownwardAPIVolumeFile{{
				Path: file(issuer.Anchors), FieldRef: &corev1.ObjectFieldSelector{
					APIVersion: "v1", FieldPath: "metadata.annotations['" + anchorsAnnotation + "']",
				},
			}}}},
		},
	}
	return corev1.Volume{Name: anchorsVolume, VolumeSource: corev1.VolumeSource{Projected: projected}}
}

// mount leaves alone a signer that somebody has pointed at a folder of their own.
func mount(o *unstructured.Unstructured, variable, anchors string, volume corev1.Volume) error {
	found, _, _ := unstructured.NestedFieldNoCopy(o.Object, "spec", "template", "spec")
	pod, _ := found.(map[string]any)
	containers, _ := pod["containers"].([]any)
	if len(containers) == 0 {
		return nil
	}
	container, _ := containers[0].(map[string]any)
	if !has(pod["volumes"], anchorsVolume) && (anchors == "" || has(container["env"], variable)) {
		return nil
	}
	annotation := []string{"spec", "template", "metadata", "annotations", anchorsAnnotation}
	if anchors == "" {
		unstructured.RemoveNestedField(o.Object, annotation...)
		removeItem(pod, "volumes", anchorsVolume)
		removeItem(container, "volumeMounts", anchorsVolume)
		removeItem(container, "env", variable)
		return nil
	}
	return errors.Join(
		unstructured.SetNestedField(o.Object, anchors, annotation...),
		apiobject.SetVariable(o, variable, anchorsFolder),
		addItem(pod, "volumes", &volume),
		addItem(container, "volumeMounts",
			&corev1.VolumeMount{Name: anchorsVolume, MountPath: anchorsFolder, ReadOnly: true}),
	)
}

func has(list any, name string) bool {
	items, _ := list.([]any)
	return slices.ContainsFunc(items, func(item any) bool { return apiobject.NameOf(item) == name })
}

// addItem appends to a list of named items, unless that has the name.
func addItem[T corev1.Volume | corev1.VolumeMount](holder map[string]any, list string, item *T) error {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(item)
	items, _ := holder[list].([]any)
	if !has(items, anchorsVolume) {
		holder[list] = append(items, content)
	}
	return err
}

func removeItem(holder map[string]any, list, name string) {
	items, _ := holder[list].([]any)
	items = slices.DeleteFunc(items, func(item any) bool { return apiobject.NameOf(item) == name })
	if holder[list] = items; len(items) == 0 {
		delete(holder, list)
	}
}
