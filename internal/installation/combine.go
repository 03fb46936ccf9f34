package installation

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/model"
)

// ErrSeveralMeshes says that no one file can describe some clusters.
var ErrSeveralMeshes = errors.New("the clusters run different meshes, and a file describes one; name fewer contexts")

// CombinedText writes one file for those of some contexts, and proves that it reads back as each of them.
func CombinedText(byContext map[string]*File, comments []string, profiles []*model.Profile) (string, error) {
	combined := combine(byContext)
	if slices.ContainsFunc(combined.Environments, func(e Environment) bool { return e.Mesh != combined.Mesh }) {
		return "", ErrSeveralMeshes
	}
	text, err := combined.Text(append(slices.Compact(slices.Sorted(slices.Values(comments))),
		"Environments are changed in the order of this file. Put the one that can best afford a fault first."))
	if err != nil {
		return "", err
	}
	read, err := Parse([]byte(text), "", profiles)
	if err != nil {
		return "", fmt.Errorf("the file could not be read back: %w", err)
	}
	for context, own := range byContext {
		if file, stray, _ := read.For(context, ""); stray != nil || !file.Same(own) {
			return "", fmt.Errorf("one file cannot describe %s together with the others; export it by itself", context)
		}
	}
	return text, nil
}

// combine returns one file for the files of some contexts. Those that are alike form an environment, and the rest of
// the file has what all share.
func combine(byContext map[string]*File) *File {
	var all []Environment
	for _, context := range slices.Sorted(maps.Keys(byContext)) {
		own := *byContext[context]
		if at := slices.IndexFunc(all, func(e Environment) bool { return e.Same(&own) }); at >= 0 {
			all[at].Contexts = append(all[at].Contexts, context)
			continue
		}
		own.Environment = nameAfter(context, all)
		all = append(all, Environment{Contexts: []string{context}, File: &own})
	}
	shared := *all[0].File
	shared.Environment, shared.Environments = "", all
	for _, e := range all[1:] {
		shared.Registry = ifEqual(shared.Registry, e.Registry)
		var components []Component
		for _, c := range shared.Components {
			if other := e.component(c.Key); other.Component == c.Component {
				components = append(components, c.sharedWith(other))
			}
		}
		shared.Components = components
	}
	return &shared
}

// Same reports whether two files ask for the same releases.
func (f *File) Same(other *File) bool {
	return f.Mesh == other.Mesh && f.Version == other.Version && f.Registry == other.Registry &&
		len(f.Components) == len(other.Components) && !slices.ContainsFunc(f.Components, func(c Component) bool {
		return !reflect.DeepEqual(c, other.component(c.Key))
	})
}

// component returns an empty one for a key that the file lacks.
func (f *File) component(key string) Component {
	if at := slices.IndexFunc(f.Components, func(c Component) bool { return c.Key == key }); at >= 0 {
		return f.Components[at]
	}
	return Component{}
}

var notOfAName = regexp.MustCompile(`^.*[/:@]|^[^A-Za-z0-9]+|[^A-Za-z0-9._-]`)

func nameAfter(context string, taken []Environment) string {
	name := strings.TrimLeft(notOfAName.ReplaceAllString(context, ""), "._-")
	name = cmp.Or(name[:min(len(name), longestName-len("-100"))], "environment")
	if slices.ContainsFunc(taken, func(e Environment) bool { return e.Environment == name }) {
		return fmt.Sprintf("%s-%d", name, len(taken)+1)
	}
	return name
}

func ifEqual(a, b string) string {
	if a == b {
		return a
	}
	return ""
}

func unlessEqual(own, shared string) string {
	if own == shared {
		return ""
	}
	return own
}

func (c Component) sharedWith(other Component) Component {
	c.Namespace, c.Release = ifEqual(c.Namespace, other.Namespace), ifEqual(c.Release, other.Release)
	c.ChartVersion, c.Values = ifEqual(c.ChartVersion, other.ChartVersion), sharedValues(c.Values, other.Values)
	c.Patches, c.Images = sharedStart(c.Patches, other.Patches), sharedStart(c.Images, other.Images)
	return c
}

// beyond returns what must be laid over a part of the component to give the whole.
func (c Component) beyond(shared Component) Component {
	c.Component = unlessEqual(c.Component, shared.Component)
	c.Namespace, c.Release = unlessEqual(c.Namespace, shared.Namespace), unlessEqual(c.Release, shared.Release)
	c.ChartVersion, c.Values = unlessEqual(c.ChartVersion, shared.ChartVersion), valuesBeyond(c.Values, shared.Values)
	c.Patches, c.Images = c.Patches[len(shared.Patches):], c.Images[len(shared.Images):]
	return c
}

// sharedStart stops at the first difference, since patches apply in their order.
func sharedStart[T any](a, b []T) []T {
	n := 0
	for n < min(len(a), len(b)) && reflect.DeepEqual(a[n], b[n]) {
		n++
	}
	return append([]T(nil), a[:n]...)
}

func sharedValues(a, b helm.Values) helm.Values {
	shared := helm.Values{}
	for key, value := range a {
		inner, _ := value.(helm.Values)
		others, _ := b[key].(helm.Values)
		if other, present := b[key]; present && reflect.DeepEqual(value, other) {
			shared[key] = value
		} else if inner = sharedValues(inner, others); len(inner) > 0 {
			shared[key] = inner
		}
	}
	return shared
}

func valuesBeyond(own, shared helm.Values) helm.Values {
	rest := helm.Values{}
	for key, value := range own {
		inner, _ := value.(helm.Values)
		below, _ := shared[key].(helm.Values)
		if _, present := shared[key]; !present {
			rest[key] = value
		} else if inner = valuesBeyond(inner, below); len(inner) > 0 {
			rest[key] = inner
		}
	}
	return rest
}
