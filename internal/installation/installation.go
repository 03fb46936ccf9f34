// Package installation reads and writes the file that says how a mesh is installed.
package installation

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	yamlv3 "go.yaml.in/yaml/v3"

	"github.com/meshctl/meshctl/internal/files"
	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/internal/input"
	"github.com/meshctl/meshctl/internal/shape"
	"github.com/meshctl/meshctl/model"
)

const (
	kind = "Installation"

	inPlace, byCanary = "in-place", "canary"
	// maxSize is the limit on the file and on a patch's.
	maxSize = 1 * files.MiB
	// maxItems is the limit on environments, on components, and on each one's patches, images and values files.
	maxItems = 100
)

// File is an installation file with all that it refers to, so that a saved plan needs nothing else.
type File struct {
	Mesh    string `json:"mesh"`
	Version string `json:"version"`
	// Charts can hold credentials, and a saved plan has the charts themselves.
	Charts     string      `json:"-"`
	Registry   string      `json:"registry,omitempty"`
	Components []Component `json:"components,omitempty"`
	// Canary is set if a new version comes by way of a new revision.
	Canary bool `json:"canary,omitempty"`
	// Environments are in the order in which they are changed.
	Environments []Environment `json:"-"`
	// Environment names the one that this is the file of, and Turn is its place in that order.
	Environment string `json:"environment,omitempty"`
	Turn        int    `json:"turn,omitempty"`

	// path and document are set if the file was read from disk.
	path     string
	document *shape.Document
}

// Component is one release. Namespace and Release are empty where the file leaves them to the profile.
type Component struct {
	Key          string           `json:"key,omitempty"`
	Component    string           `json:"component,omitempty"`
	Namespace    string           `json:"namespace,omitempty"`
	Release      string           `json:"release,omitempty"`
	ChartVersion string           `json:"chartVersion,omitempty"`
	Values       helm.ExactValues `json:"values,omitempty"`
	Patches      []helm.Patch     `json:"patches,omitempty"`
	Images       []helm.Image     `json:"images,omitempty"`
}

// UnmarshalJSON holds the file in a saved plan to the limits.
func (f *File) UnmarshalJSON(text []byte) error {
	type plain File
	if err := json.Unmarshal(text, (*plain)(f)); err != nil {
		return err
	} else if len(f.Components) > maxItems {
		return fmt.Errorf("more than %d components", maxItems)
	}
	var budget files.Budget
	for _, c := range f.Components {
		if len(c.Images) > maxItems {
			return fmt.Errorf("component %.60s: more than %d images", c.Key, maxItems)
		}
		if err := cmp.Or(budget.Decoded(helm.Values(c.Values)), helm.CheckPatches(c.Patches)); err != nil {
			return fmt.Errorf("component %.60s: %w", c.Key, err)
		}
	}
	return nil
}

// written is the file as people write it.
type written struct {
	APIVersion   string                      `yaml:"apiVersion"`
	Kind         string                      `yaml:"kind"`
	Mesh         string                      `yaml:"mesh"`
	Version      string                      `yaml:"version"`
	Charts       string                      `yaml:"charts"`
	Registry     string                      `yaml:"registry"`
	Components   map[string]writtenComponent `yaml:"components"`
	Strategy     string                      `yaml:"strategy"`
	Environments []writtenEnvironment        `yaml:"environments"`
	// Schema is for editors, in a file that is JSON.
	Schema string `yaml:"$schema"`
}

type writtenEnvironment struct {
	Name       string                      `yaml:"name"`
	Contexts   []string                    `yaml:"contexts"`
	Version    string                      `yaml:"version"`
	Registry   string                      `yaml:"registry"`
	Components map[string]writtenComponent `yaml:"components"`
}

type writtenComponent struct {
	Component    string         `yaml:"component"`
	Namespace    string         `yaml:"namespace"`
	Release      string         `yaml:"release"`
	ChartVersion string         `yaml:"chartVersion"`
	Values       yamlv3.Node    `yaml:"values"`
	ValuesFiles  []string       `yaml:"valuesFiles"`
	Patches      []writtenPatch `yaml:"patches"`
	Images       []helm.Image   `yaml:"images"`
}

type writtenPatch struct {
	Patch   string             `yaml:"patch"`
	Path    string             `yaml:"path"`
	Target  *helm.PatchTarget  `yaml:"target"`
	Options *helm.PatchOptions `yaml:"options"`
}

// envelopeKey is what a plan or a backup has, even if it is cut short or encrypted, and an installation file has not.
var envelopeKey = regexp.MustCompile(
	`"formatVersion"\s*:|"kind"\s*:\s*"(Plan|Backup)"|^age-encryption\.org/|^-----BEGIN AGE ENCRYPTED`)

// Is tells an installation file from a saved plan. What cannot be read as text of its size is left to the plan's
// reader.
func Is(path string) bool {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	text, err := files.ReadText(path, maxSize)
	if err != nil {
		return slices.Contains([]string{".yaml", ".yml"}, filepath.Ext(path))
	}
	return !envelopeKey.Match(text) && (len(text) > 0 || filepath.Ext(path) != ".json")
}

// Read reads a file, and the values and patches that it names.
func Read(path string, profiles []*model.Profile) (*File, error) {
	text, err := files.ReadText(path, maxSize)
	if err != nil {
		return nil, input.Bad(err)
	}
	file, err := parse(text, path, filepath.Dir(path), profiles)
	if err != nil {
		return nil, input.Badf("%s: %w", path, err)
	}
	return file, nil
}

// Where begins the message about a mistake that only the charts or the cluster bring out, with the lines that give
// a field. It is empty if there are none.
func (f *File) Where(field string) string {
	if f == nil || f.document == nil {
		return ""
	}
	amended := fmt.Sprintf("environments[%d].%s", f.Turn, field)
	switch shared, own := f.document.Line(field), f.document.Line(amended); {
	case f.Environment != "" && own > 0 && shared > 0:
		return fmt.Sprintf("%s: line %d: %s, over line %d: ", f.path, own, amended, shared)
	case f.Environment != "" && own > 0:
		return fmt.Sprintf("%s: line %d: %s: ", f.path, own, amended)
	case shared > 0:
		return fmt.Sprintf("%s: line %d: %s: ", f.path, shared, field)
	}
	return ""
}

// Field is the component's path in its file.
func (c Component) Field() string { return "components." + c.Key }

// OnTheWay returns the file at an earlier version, whose charts all belong to that.
func (f *File) OnTheWay(version string) *File {
	earlier := *f
	earlier.Version, earlier.Components = version, slices.Clone(f.Components)
	for i := range earlier.Components {
		earlier.Components[i].ChartVersion = ""
	}
	return &earlier
}
