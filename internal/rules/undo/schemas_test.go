package undo

import (
	"fmt"
	"testing"

	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"

	"github.com/meshctl/meshctl/internal/testing/sketch"
)

func TestPrunedFields(t *testing.T) {
	crd := sketch.Manifest(t, `{kind: CustomResourceDefinition, spec: {versions: [{name: v1, schema: {openAPIV3Schema:
		{type: object, properties: {spec: {type: object, properties: {a: {type: string}}}}}}}]}}`)
	for version, want := range map[string]string{"v1": "[spec.b]", "v2": "[]"} {
		schema, err := SchemaOf(crd, version)
		if got := fmt.Sprint(PrunedFields(sketch.Manifest(t, "{kind: K, spec: {a: x, b: x}, status: {c: x}}"),
			nil, schema)); err != nil || got != want {
			t.Errorf("%s: %s, %v", version, got, err)
		}
	}
}

func TestADefaultIsNoLoss(t *testing.T) {
	schemaWith := func(properties string) *schema.Structural {
		s, err := SchemaOf(sketch.Manifest(t,
			`{kind: CustomResourceDefinition, spec: {versions: [{name: v1, schema: {openAPIV3Schema:
			{type: object, properties: {rules: {type: array, items: {type: object, properties: {`+properties+
				`}}}}}}}]}}`), "v1")
		if err != nil {
			t.Fatal(err)
		}
		return s
	}
	pruned := PrunedFields(sketch.Manifest(t, "{kind: K, rules: [{a: usual}, {a: chosen}]}"),
		schemaWith("a: {type: string, default: usual}"), schemaWith(""))
	if fmt.Sprint(pruned) != "[rules[1].a]" {
		t.Error(pruned)
	}
}
