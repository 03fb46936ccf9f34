package helm

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/meshctl/meshctl/internal/files"
	"github.com/meshctl/meshctl/internal/memo"
	"github.com/meshctl/meshctl/model"
)

// maxObjectLevels leaves room for the deepest values, at the deepest place of a template.
const maxObjectLevels = 2 * files.MaxLevels

var (
	aliasCosts    = memo.New[files.Budget](2000)
	headers       = memo.New[header](2000)
	parsedObjects = memo.New[[]*unstructured.Unstructured](1000)
)

// documents splits a YAML stream where Helm does, whose own expression would take a fifth of a plan's time.
// Each document keeps its text.
func documents(manifest string) (docs []string) {
	rest := strings.TrimPrefix(strings.TrimLeftFunc(manifest, unicode.IsSpace), "---")
	for marked := true; marked; {
		doc := rest
		at := strings.Index(rest, "\n---")
		if marked = at >= 0; marked {
			doc, rest = rest[:at+1], rest[at+len("\n---"):]
		}
		if doc = strings.TrimLeftFunc(doc, unicode.IsSpace); doc != "" {
			docs = append(docs, doc)
		}
	}
	return docs
}

// checkAliases goes document by document, since one that does not parse must not hide the next.
func checkAliases(budget *files.Budget, manifest string) error {
	for _, doc := range documents(manifest) {
		spent, err := aliasCosts.Get(doc, func() (spent files.Budget, err error) {
			err = spent.Aliases(doc)
			return spent, err
		})
		if err := cmp.Or(err, budget.Add(spent, 1)); err != nil {
			return err
		}
	}
	return nil
}

// header is what a document says about its object's identity.
type header struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Metadata   struct {
		Name        string            `json:"name"`
		Namespace   string            `json:"namespace"`
		Labels      map[string]string `json:"labels"`
		Annotations map[string]string `json:"annotations"`
	} `json:"metadata"`
	Items []header `json:"items"`
}

// withoutBody drops the top-level blocks that say nothing about identity.
// Parsing CRD schemas would take most of a plan's time.
func withoutBody(doc string) string {
	var kept strings.Builder
	skipping := false
	for line := range strings.Lines(doc) {
		if !strings.ContainsRune(" \t\r\n#-", rune(line[0])) {
			key, _, _ := strings.Cut(line, ":")
			skipping = key == "spec" || key == "data" || key == "rules" || key == "webhooks"
		}
		if !skipping {
			kept.WriteString(line)
		}
	}
	return kept.String()
}

func parseHeader(doc string) (header, error) {
	var h header
	if yaml.Unmarshal([]byte(withoutBody(doc)), &h) == nil && h.Metadata.Name != "" {
		return h, nil
	}
	h = header{}
	if yaml.Unmarshal([]byte(doc), &h) != nil {
		return h, errors.New("has a manifest that is not valid YAML")
	}
	return h, nil
}

// sourceChart reads the name of the chart from Helm's "# Source: parent/charts/child/templates/file" comment.
func sourceChart(doc string) string {
	_, rest, _ := strings.Cut(doc, "# Source: ")
	rest, _, _ = strings.Cut(rest, "\n")
	path, _, _ := strings.Cut(rest, "/templates/")
	// A substring would keep the whole manifest in memory.
	return strings.Clone(path[strings.LastIndex(path, "/")+1:])
}

// declare lists the objects of a manifest.
func declare(s *model.Snapshot, namespace, manifest string) ([]model.Declared, error) {
	var declared []model.Declared
	if err := checkAliases(new(files.Budget), manifest); err != nil {
		return nil, fmt.Errorf("has a manifest past the limits: %w", err)
	}
	for _, doc := range documents(manifest) {
		h, err := headers.Get(doc, func() (header, error) { return parseHeader(doc) })
		if err != nil {
			return nil, err
		}
		for _, h := range append(slices.Clip(h.Items), h) {
			if h.Kind == "" || h.Metadata.Name == "" {
				continue
			}
			ref := model.Ref{
				APIVersion: h.APIVersion, Kind: h.Kind, Namespace: h.Metadata.Namespace, Name: h.Metadata.Name,
			}
			declared = append(declared, model.Declared{
				Ref: placed(s, ref, namespace), Labels: maps.Clone(h.Metadata.Labels), Chart: sourceChart(doc),
				Keep: h.Metadata.Annotations[model.ResourcePolicyAnnotation] != "",
			})
		}
	}
	return declared, nil
}

// placed puts a ref where the API server would: some charts give cluster-scoped objects a namespace.
func placed(s *model.Snapshot, ref model.Ref, namespace string) model.Ref {
	if resource, served := s.Resources[ref.Type()]; served && !resource.Namespaced {
		ref.Namespace = ""
	} else {
		ref.Namespace = cmp.Or(ref.Namespace, namespace)
	}
	return ref
}

// parseObjects decodes a manifest in full.
func parseObjects(manifest string) ([]*unstructured.Unstructured, error) {
	var objects []*unstructured.Unstructured
	if err := checkAliases(new(files.Budget), manifest); err != nil {
		return nil, err
	}
	for _, doc := range documents(manifest) {
		shared, err := parsedObjects.Get(doc, func() ([]*unstructured.Unstructured, error) {
			return parseDocument(doc)
		})
		if err != nil {
			return nil, err
		}
		for _, o := range shared {
			objects = append(objects, o.DeepCopy())
		}
	}
	return objects, nil
}

func parseDocument(doc string) (objects []*unstructured.Unstructured, err error) {
	encoded, err := yaml.YAMLToJSON([]byte(doc))
	if err != nil || string(encoded) == "null" {
		return nil, err
	} else if files.MeasureJSON(encoded).Levels > maxObjectLevels {
		return nil, fmt.Errorf("an object is nested more than %d levels deep", maxObjectLevels)
	}
	o := &unstructured.Unstructured{}
	if o.UnmarshalJSON(encoded) != nil {
		// The decoder's own message quotes the document.
		return nil, fmt.Errorf("chart %s renders a document that is not a Kubernetes object", sourceChart(doc))
	}
	if !o.IsList() {
		return append(objects, o), nil
	}
	err = o.EachListItem(func(item runtime.Object) error {
		listed := item.(*unstructured.Unstructured) //nolint:forcetypeassert // EachListItem makes nothing else.
		objects = append(objects, listed)
		return nil
	})
	return objects, err
}
