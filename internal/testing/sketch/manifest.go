// Package sketch makes the snapshots that table tests start from, as small changes to a recorded scene.
package sketch

import (
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

// Manifest parses a whole object from YAML.
func Manifest(tb testing.TB, text string) *unstructured.Unstructured {
	tb.Helper()
	o := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(text), o); err != nil {
		tb.Fatal(err)
	}
	return o
}
