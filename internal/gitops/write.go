package gitops

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/internal/rules/secrecy"
	"github.com/meshctl/meshctl/model"
)

// Format names the controller that objects are written for.
type Format string

// The formats.
const (
	ForFlux   Format = "flux"
	ForArgoCD Format = "argocd"
)

// Mesh is the releases of one, each after those that it needs.
type Mesh struct {
	Name, Repository string
	Releases         []Written
}

// Written is a release that is to be written for a controller.
type Written struct {
	Namespace, Name, Storage, Chart, Version string
	// Values have a marker in place of each secret, and lack the Identity.
	Values   helm.Values
	Identity []Held
	Patches  []helm.Patch
	Images   []helm.Image
	// Unmirrored are the images that only the text of a ConfigMap names, where no controller can change them.
	Unmirrored []string
	// Needs are places among the mesh's releases.
	Needs []int
	// Varying differ each time that the chart is rendered, and the control plane itself edits the Validators.
	Varying, Validators []model.Ref
}

// Held is a value that an entry of a Secret or a ConfigMap holds.
type Held struct{ Path, Kind, Name, Key string }

type metadata struct {
	Name        string            `json:"name"`
	Namespace   string            `json:"namespace,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

type object[T any] struct {
	APIVersion string   `json:"apiVersion"`
	Kind       string   `json:"kind"`
	Metadata   metadata `json:"metadata"`
	Spec       *T       `json:"spec,omitempty"`
}

// stream is the objects that are written, and what their reader must know.
type stream struct {
	text  strings.Builder
	notes []string
	err   error
}

func add[T any](s *stream, o object[T]) {
	encoded, err := yaml.Marshal(o)
	s.err = errors.Join(s.err, err)
	s.text.WriteString("---\n" + string(encoded))
}

func (s *stream) note(format string, args ...any) {
	s.notes = append(s.notes, fmt.Sprintf(format, args...))
}

// Write returns a mesh's objects in their order, and the notes that also head them.
func (f Format) Write(mesh Mesh) (text string, notes []string, err error) {
	s := &stream{}
	switch f {
	case ForFlux:
		s.flux(mesh)
	case ForArgoCD:
		s.argoCD(mesh)
	default:
		return "", nil, fmt.Errorf("unknown format %q", f)
	}
	for _, r := range mesh.Releases {
		if len(r.Unmirrored) > 0 {
			s.note("The injector's templates in release %s/%s name these images, which the controller does not send "+
				"to the mirror: %s.", r.Namespace, r.Name, strings.Join(r.Unmirrored, ", "))
		}
	}
	for _, note := range s.notes {
		text += "# " + strings.Join(strings.Fields(note), " ") + "\n"
	}
	return text + s.text.String(), s.notes, s.err
}

// withoutSecrets also returns the paths of what it has left out. A list is one value to Helm, so it goes whole.
func withoutSecrets(values helm.Values, prefix string) (plain helm.Values, paths []string) {
	plain = helm.Values{}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		inner, isMap := values[key].(helm.Values)
		switch {
		case !hasSecret(values[key]):
			plain[key] = values[key]
		case isMap:
			inner, below := withoutSecrets(inner, prefix+key+".")
			if paths = append(paths, below...); len(inner) > 0 {
				plain[key] = inner
			}
		default:
			paths = append(paths, prefix+key)
		}
	}
	return plain, paths
}

func hasSecret(node any) (found bool) {
	secrecy.Rewrite(node, secrecy.Place{}, func(_ secrecy.Place, value any) any {
		found = found || value == helm.FromCluster || value == helm.Placeholder
		return value
	})
	return found
}
