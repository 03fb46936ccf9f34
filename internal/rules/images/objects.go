package images

import (
	"regexp"
	"slices"
	"strings"
	"text/template"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/meshctl/meshctl/internal/files"
	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/internal/rules/quirks"
	"github.com/meshctl/meshctl/model"
)

// imageLine is an image that is spelled out in a document inside a ConfigMap, such as an injector's template.
var imageLine = regexp.MustCompile(`(?m)^([ -]*image: *["']?)([a-z0-9][\w./:-]*[:@][\w.:+-]+)(["']? *)$`)

// Rewrite changes each image that an object spells out: those of containers, of their variables that are named
// after an image, and of a ConfigMap's documents.
func Rewrite(o *unstructured.Unstructured, change func(image string) string) {
	switch apiobject.RefOf(o).Type() {
	case model.TypeCRD, model.TypeSecret:
	case model.TypeConfigMap:
		data, _ := o.Object["data"].(map[string]any)
		for key, value := range data {
			if text, isText := value.(string); isText {
				data[key] = imageLine.ReplaceAllStringFunc(text, func(line string) string {
					parts := imageLine.FindStringSubmatch(line)
					return parts[1] + change(parts[2]) + parts[3]
				})
			}
		}
	default:
		rewriteBelow(o.Object, "", change)
	}
}

func rewriteBelow(node any, key string, change func(string) string) {
	switch node := node.(type) {
	case []any:
		for _, item := range node {
			rewriteBelow(item, key, change)
		}
	case map[string]any:
		field := ""
		if key == "containers" || key == "initContainers" {
			field = "image"
		} else if key == "env" && strings.HasSuffix(apiobject.NameOf(node), "_IMAGE") {
			field = "value"
		}
		if image, _ := node[field].(string); reference.MatchString(image) && (field == "image" ||
			strings.Contains(image, "/")) {
			node[field] = change(image)
		}
		for below, value := range node {
			rewriteBelow(value, below, change)
		}
	}
}

// Template parses a profile's rule for an image.
func Template(injected model.InjectedImage) (*template.Template, error) {
	contains := func(part, text string) bool { return strings.Contains(text, part) }
	return template.New("image").Funcs(template.FuncMap{"contains": contains}).Parse(injected.Image)
}

// In lists the images of some objects, and those that an injector among them gives to pods.
func In(objects []*unstructured.Unstructured, injected []model.InjectedImage) []string {
	var found []string
	for _, o := range objects {
		Rewrite(o, func(image string) string {
			found = append(found, image)
			return image
		})
		for _, rule := range injected {
			found = append(found, injectedImage(o, rule))
		}
	}
	slices.Sort(found)
	return slices.DeleteFunc(slices.Compact(found), func(image string) bool {
		return quirks.AsksForProxy(image) || !reference.MatchString(image)
	})
}

// injectedImage gives no valid name where an object, or this version of the mesh, has no such image.
func injectedImage(o *unstructured.Unstructured, rule model.InjectedImage) string {
	if o.GetKind() != "ConfigMap" || !rule.ConfigMap.Matches(o.GetName()) {
		return ""
	}
	text, _, _ := unstructured.NestedString(o.Object, "data", rule.DataKey)
	var document map[string]any
	var image strings.Builder
	parsed, err := Template(rule)
	if err != nil || files.CheckAliases(text) != nil || yaml.Unmarshal([]byte(text), &document) != nil ||
		parsed.Execute(&image, document) != nil {
		return ""
	}
	return image.String()
}
