package helm

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/meshctl/meshctl/internal/apiobject"
	"github.com/meshctl/meshctl/model"
)

// FromCluster stands, in an installation file, for a value that is taken from the installed release.
const FromCluster = "(from the cluster)"

var (
	secretName = regexp.MustCompile(
		`(?i)(passw(or)?d|passphrase|pass|pwd|token|secret|credentials?|authorization|keypem|dsn|` +
			`(api|access|private|licen[sc]e|secret|signing|encryption|auth|client)[-_]?key)s?$`)
	// secretReference is a name that says that its value only names a Secret.
	secretReference = regexp.MustCompile(`(?i)(existing|pull|external|tls)[-_]?secrets?$`)
	secretText      = regexp.MustCompile(`PRIVATE KEY-----|LS0tLS1CRUdJTi|://[^/@\s:]*:[^/@\s]+@|\beyJ[\w-]{10,}\.|` +
		`(?i:\b(bearer|basic) [\w.+/=-]{12,}|(passw(or)?d|token|secret|api[-_]?key)["']?\s*[:=] ?["']?[^\s"',{$]{4,})`)
)

// secrets tells the secret ones among a release's values.
type secrets struct {
	// inSecrets is the data of the release's Secrets, and elsewhere all its other objects.
	inSecrets, elsewhere string
}

func secretsOf(objects []*unstructured.Unstructured) secrets {
	var inSecrets, elsewhere strings.Builder
	for _, o := range objects {
		switch apiobject.RefOf(o).Type() {
		case model.TypeSecret:
			learned := &mask{}
			learned.learnSecrets([]*unstructured.Unstructured{o})
			inSecrets.WriteString(strings.Join(learned.secrets, "\n") + "\n")
		case model.TypeCRD:
		default:
			fmt.Fprintln(&elsewhere, o.Object)
		}
	}
	return secrets{inSecrets.String(), elsewhere.String()}
}

// holds reports whether a value is secret: by its name, by its look, or because the chart puts it only into a Secret.
func (s secrets) holds(name string, value any) bool {
	text := strings.TrimSpace(fmt.Sprint(value))
	if _, isSwitch := value.(bool); isSwitch || value == nil || text == "" || text == "true" || text == "false" {
		return false
	}
	// A certificate must stay with its key, even where a webhook's configuration has it too.
	onlyInSecrets := !strings.Contains(s.elsewhere, text) || strings.HasPrefix(text, "-----BEGIN")
	return secretName.MatchString(name) && !secretReference.MatchString(name) || secretText.MatchString(text) ||
		len(text) >= shortestSecret && strings.Contains(s.inSecrets, text) && onlyInSecrets
}

// replaceScalars copies values, and lets replace change each scalar. name is its key, or that of its list, or for a
// variable's value the variable's name. counterpart is what other has in the same place, or nil.
func replaceScalars(
	node, other any, path, name string, replace func(path, name string, value, counterpart any) any,
) any {
	switch node := node.(type) {
	case Values:
		copied := Values{}
		others, _ := other.(Values)
		for _, key := range slices.Sorted(maps.Keys(node)) {
			name := key
			if key == "value" {
				name = cmp.Or(apiobject.NameOf(node), key)
			}
			copied[key] = replaceScalars(node[key], others[key], strings.TrimPrefix(path+"."+key, "."), name, replace)
		}
		return copied
	case []any:
		copied := make([]any, len(node))
		for i, item := range node {
			copied[i] = replaceScalars(item, counterpartOf(item, i, other), fmt.Sprintf("%s[%d]", path, i), name,
				replace)
		}
		return copied
	}
	return replace(path, name, node, other)
}

// counterpartOf finds an item in another list: by its name if it has one, and otherwise by its place.
func counterpartOf(item any, place int, list any) any {
	items, _ := list.([]any)
	if name := apiobject.NameOf(item); name != "" && name != FromCluster {
		place = slices.IndexFunc(items, func(other any) bool { return apiobject.NameOf(other) == name })
	}
	if place < 0 || place >= len(items) {
		return nil
	}
	return items[place]
}

// withhold puts a marker in place of the secret values, and names them.
func (s secrets) withhold(values Values, marker string) (_ Values, paths []string) {
	withheld, _ := replaceScalars(values, nil, "", "", func(path, name string, value, _ any) any {
		if !s.holds(name, value) {
			return value
		}
		paths = append(paths, path)
		return marker
	}).(Values)
	return withheld, paths
}

// CarryOver fills in the values and the patches that a file leaves to the cluster. It names those that the release
// lacks.
func (d *Deployment) CarryOver(given Values, patches []Patch) (_ Values, _ []Patch, missing []string) {
	var stored Values
	if d.base != nil {
		stored = d.base.userValues()
	}
	filled, _ := replaceScalars(given, stored, "", "", func(path, _ string, value, counterpart any) any {
		if value != FromCluster {
			return value
		} else if counterpart == nil {
			missing = append(missing, path)
		}
		d.mask.learn(fmt.Sprint(counterpart))
		return counterpart
	}).(Values)
	held := slices.DeleteFunc(d.base.overlay().Patches, func(p Patch) bool { return !p.isSecret() })
	patches = slices.Clone(patches)
	for i, p := range patches {
		at := slices.IndexFunc(held, func(other Patch) bool {
			return sameValues(p.aimed().Target, other.aimed().Target)
		})
		switch {
		case p.Patch != FromCluster:
		case at < 0:
			missing = append(missing, fmt.Sprintf("patches[%d]", i))
		default:
			patches[i].Patch, held = held[at].Patch, slices.Delete(held, at, at+1)
		}
	}
	return filled, patches, missing
}

func (p Patch) isSecret() bool {
	var content any
	found := CheckPatches([]Patch{p}) != nil || yaml.Unmarshal([]byte(p.Patch), &content) != nil
	replaceScalars(content, nil, "", "", func(_, name string, value, _ any) any {
		text, _ := value.(string)
		// A JSON patch names its field in a path.
		found = found || secrets{}.holds(name, value) || name == "path" && secretName.MatchString(text) ||
			text == "Secret"
		return value
	})
	return found || p.Target != nil && p.Target.Kind == "Secret"
}
