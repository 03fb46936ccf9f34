package helm

import (
	"fmt"
	"slices"
	"testing"

	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
)

func FuzzDocumentsAreHelms(f *testing.F) {
	for _, text := range []string{
		"", "a: 1", " \n---\na: 1\n---\n\n---\n  b: 2\n\n", "a: |\n  ---\n---b: 2", "------\n", "a: --- \r\n--- \t\r\nb\n---",
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		split := releaseutil.SplitManifests(text)
		var want []string
		for i := range len(split) {
			want = append(want, split[fmt.Sprint("manifest-", i)])
		}
		if got := documents(text); !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func TestParsedObjectsAreTheCallersOwn(t *testing.T) {
	for range 2 {
		objects, err := parseObjects("{apiVersion: v1, kind: Secret, metadata: {name: a}}")
		if err != nil || objects[0].GetName() != "a" {
			t.Fatal(objects, err)
		}
		objects[0].SetName("b")
	}
}
