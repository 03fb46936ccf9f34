package images_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/internal/rules/images"
	"github.com/meshctl/meshctl/internal/testing/sketch"
)

const registry = "m.example/k8s"

func TestMirroredValue(t *testing.T) {
	for setting, want := range map[string]string{
		"global.hub=docker.io/istio":                   "m.example/k8s/istio",
		"kubectl.image.registry=registry.k8s.io":       "m.example/k8s",
		"prometheus.image.registry=prom":               "m.example/k8s/prom",
		"controllerImage=localhost:5000/a/b":           "m.example/k8s/a/b",
		"global.imageK8S=hashicorp/consul:1@sha256:ab": "m.example/k8s/hashicorp/consul:1@sha256:ab",
		"proxy.image.name=cr.l5d.io/linkerd/proxy":     "m.example/k8s/linkerd/proxy",
		"global.hub=m.example/k8s/istio":               "",
		"global.hub=":                                  "",
		"image=pilot":                                  "",
		"cp.image.repository=team/cp":                  "",
		"a.b.c.registry=consul":                        "",
		"name=example.com/a":                           "",
		"logoImage=https://example.com/a.png":          "",
	} {
		path, value, _ := strings.Cut(setting, "=")
		if got := images.MirroredValue(strings.Split(path, "."), value, registry, true); got != cmp.Or(want, value) {
			t.Errorf("%s: %s", setting, got)
		}
	}
}

func TestImagesOfObjects(t *testing.T) {
	for manifest, want := range map[string]string{
		"kind: Job, spec: {template: {spec: {initContainers: [{image: busybox}], containers: [{image: auto}]}}}": "[m.example/k8s/library/busybox]",
		"kind: Pod, spec: {containers: [{env: [{name: A_IMAGE, value: docker.io/a/b:1}, {name: B_IMAGE, value: " +
			"none}]}]}": "[m.example/k8s/a/b:1]",
		`kind: ConfigMap, data: {config: "- image: busybox:1\n  image: '{{ .Proxy }}'"}`:                                                       "[m.example/k8s/library/busybox:1]",
		`kind: ConfigMap, metadata: {name: linkerd-config}, data: {values: "{linkerdVersion: v, proxy: {image: {name: a/p}}}"}`:                "[a/p:v]",
		`kind: ConfigMap, metadata: {name: istio-sidecar-injector}, data: {values: "global: {hub: h, tag: t, variant: d, proxy: {image: p}}"}`: "[h/p:t-d]",
		"kind: Secret, containers: [{image: a}]": "[]",
	} {
		o := sketch.Manifest(t, "{apiVersion: v1, "+manifest+"}")
		images.Rewrite(o, func(image string) string { return images.Mirror(image, registry) })
		rules := slices.Concat(sketch.Profile(t, "linkerd").Injection.Images, sketch.Profile(t, "istio").
			Injection.Images)
		if got := fmt.Sprint(images.In([]*unstructured.Unstructured{o}, rules)); got != want {
			t.Errorf("%s: %s", manifest, got)
		}
	}
}
