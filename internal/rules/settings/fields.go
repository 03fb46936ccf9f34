// Package settings compares the forms of an object field by field, to tell what a write would change and whose setting
// that is.
// It takes values and returns values.
package settings

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"

	"github.com/meshctl/meshctl/internal/files"
	"github.com/meshctl/meshctl/internal/memo"
)

// Fields holds an object's scalar values by path, such as "spec.template.spec.containers[main].image".
// A document in a ConfigMap is opened, so that one of its lines is a field like any other.
type Fields map[string]string

// Flatten lists the fields of an object, without its status and what the API server keeps in its metadata.
func Flatten(o *unstructured.Unstructured) Fields { return flatten(o, nil).fields }

// Live is an object in the cluster: its fields, and who wrote them.
type Live struct {
	Fields Fields
	// managers holds the field managers by path. One that owns a list or a document whole is listed at its root.
	managers map[string][]string
	// creator installed the object, and so also owns what the API server filled in.
	creator string
}

// NewLive reads an object with its managed fields.
func NewLive(o *unstructured.Unstructured) Live {
	var claims []claim
	for _, entry := range o.GetManagedFields() {
		var tree node
		if entry.FieldsV1 != nil && entry.Subresource != "status" &&
			json.Unmarshal([]byte(entry.FieldsV1.String()), &tree) == nil {
			claims = append(claims, claim{entry.Manager, tree})
		}
	}
	w := flatten(o, claims)
	live := Live{Fields: w.fields, managers: w.managers}
	counts := map[string]int{}
	for _, managers := range w.managers {
		for _, manager := range managers {
			counts[manager]++
		}
	}
	for _, manager := range slices.Sorted(maps.Keys(counts)) {
		if counts[manager] > counts[live.creator] {
			live.creator = manager
		}
	}
	return live
}

// managersOf returns who owns a field, or the list or document that it is or was in.
func (l Live) managersOf(path string) []string {
	for ; path != ""; path = path[:max(strings.LastIndexAny(path, ".["), 0)] {
		if managers := l.managers[path]; managers != nil {
			return managers
		}
	}
	return nil
}

// node is a level of a manager's fields, in the API server's FieldsV1 form.
type node map[string]node

type claim struct {
	manager string
	fields  node
}

type walker struct {
	fields   Fields
	managers map[string][]string
	kind     string
}

func flatten(o *unstructured.Unstructured, claims []claim) *walker {
	w := &walker{fields: Fields{}, managers: map[string][]string{}}
	if o == nil {
		return w
	}
	content := asStored(o)
	if o.GetAPIVersion() == "v1" {
		w.kind = o.GetKind()
	}
	metadata, _ := content["metadata"].(map[string]any)
	content["metadata"] = map[string]any{"labels": metadata["labels"], "annotations": metadata["annotations"]}
	for _, key := range []string{"apiVersion", "kind", "status"} {
		delete(content, key)
	}
	w.walk("", content, claims)
	return w
}

// asStored spells an object as the API server does: without unknown and empty fields, and with canonical quantities.
func asStored(o *unstructured.Unstructured) map[string]any {
	typed, err := scheme.Scheme.New(o.GroupVersionKind())
	if err != nil || runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, typed) != nil {
		return maps.Clone(o.Object)
	}
	if secret, isSecret := typed.(*corev1.Secret); isSecret {
		data := map[string][]byte{}
		for key, value := range secret.Data {
			data[key] = bytes.TrimSpace(value)
		}
		for key, value := range secret.StringData {
			data[key] = []byte(strings.TrimSpace(value))
		}
		secret.Data, secret.StringData = data, nil
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	if err != nil {
		return maps.Clone(o.Object)
	}
	return content
}

func join(path, key string) string { return strings.TrimPrefix(path+"."+key, ".") }

func (w *walker) walk(path string, value any, claims []claim) {
	for _, c := range claims {
		// An empty struct is listed just as one that is owned whole.
		if inner, isMap := value.(map[string]any); len(c.fields) == 0 && (!isMap || len(inner) > 0) {
			w.managers[path] = append(w.managers[path], c.manager)
		}
	}
	switch v := value.(type) {
	case nil:
	case map[string]any:
		w.walkMap(path, v, claims)
	case []any:
		w.walkList(path, v, claims)
	case string:
		if w.kind != "ConfigMap" || !strings.HasPrefix(path, "data.") || !w.walkDocument(path, v) {
			w.fields[path] = strings.TrimSpace(v)
		}
	case float64:
		w.fields[path] = strconv.FormatFloat(v, 'f', -1, 64)
	default:
		w.fields[path] = fmt.Sprint(v)
	}
}

func (w *walker) walkMap(path string, content map[string]any, claims []claim) {
	for key, value := range content {
		var below []claim
		for _, c := range claims {
			if fields, owned := c.fields["f:"+key]; owned {
				below = append(below, claim{c.manager, fields})
			}
		}
		w.walk(join(path, key), value, below)
	}
	// A field that a manager sent, and that admission or a feature gate then dropped, is still listed as its own.
	for _, c := range claims {
		for entry := range c.fields {
			if key, isField := strings.CutPrefix(entry, "f:"); isField && content[key] == nil {
				w.managers[join(path, key)] = append(w.managers[join(path, key)], c.manager)
			}
		}
	}
}

// itemKeys name the items of a list, in order of preference.
var itemKeys = []string{"mountPath", "name", "containerPort", "port", "key", "topologyKey"}

func (w *walker) walkList(path string, items []any, claims []claim) {
	seen, keyed := map[string]int{}, keyedClaims(claims)
	for i := 0; i < len(items); i++ {
		name, value := strconv.Itoa(i), items[i]
		switch item := value.(type) {
		case map[string]any:
			name = cmp.Or(itemName(item), name)
		case []any:
		default:
			var used int
			name, value, used = member(items[i:])
			i += used - 1
		}
		seen[name]++
		if seen[name] > 1 {
			name += "#" + strconv.Itoa(seen[name])
		}
		w.walk(path+"["+name+"]", value, claimsOn(items[i], keyed))
	}
}

// Listed is the value of an item in a list of scalars, whose text is in the path.
const Listed = "listed"

// member reads the first of some scalars. A command's flag and its value, in one item or two, are one field.
func member(items []any) (name string, value any, used int) {
	name = fmt.Sprint(items[0])
	if !strings.HasPrefix(name, "-") {
		return name, Listed, 1
	}
	if flag, given, assigns := strings.Cut(name, "="); assigns {
		return flag, given, 1
	}
	if len(items) > 1 && !strings.HasPrefix(fmt.Sprint(items[1]), "-") {
		return name, items[1], 2
	}
	return name, Listed, 1
}

// keyedClaim is one on the item of a list that has some keys.
type keyedClaim struct {
	claim
	identity map[string]any
}

func keyedClaims(onList []claim) (keyed []keyedClaim) {
	for _, c := range onList {
		for entry, fields := range c.fields {
			k := keyedClaim{claim: claim{c.manager, fields}}
			text, isKey := strings.CutPrefix(entry, "k:")
			if isKey && json.Unmarshal([]byte(text), &k.identity) == nil {
				keyed = append(keyed, k)
			}
		}
	}
	return keyed
}

// claimsOn narrows the claims on a list to those on one item.
func claimsOn(item any, keyed []keyedClaim) (below []claim) {
	content, _ := item.(map[string]any)
	for _, k := range keyed {
		matches := true
		for key, value := range k.identity {
			matches = matches && fmt.Sprint(content[key]) == fmt.Sprint(value)
		}
		if matches {
			below = append(below, k.claim)
		}
	}
	return below
}

var openedDocuments = memo.New[map[string]any](100)

// walkDocument opens text that is a YAML or JSON mapping, and reports whether it was one.
// Its comments count as fields too.
func (w *walker) walkDocument(path, text string) bool {
	if !strings.Contains(text, ":") {
		return false
	}
	document, err := openedDocuments.Get(text, func() (document map[string]any, err error) {
		if err = files.CheckAliases(text); err == nil {
			err = yaml.Unmarshal([]byte(text), &document)
		}
		return document, err
	})
	if err != nil {
		return false
	}
	inner := &walker{fields: w.fields}
	inner.walk(path, document, nil)
	for line := range strings.Lines(text) {
		if strings.HasPrefix(line, "#") {
			w.fields[path+"["+strings.TrimSpace(line)+"]"] = Listed
		}
	}
	return true
}
