package installation

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	yamlv3 "go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/meshctl/meshctl/internal/files"
	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/internal/shape"
	"github.com/meshctl/meshctl/model"
)

// reader turns what was written into a File. Paths are relative to its folder.
type reader struct {
	*shape.Document
	folder  string
	profile *model.Profile
}

// shared explains why a small file can be the one that passes a limit.
const shared = "; an installation file shares the limits with its values files and patches"

var registryName = regexp.MustCompile(`^[a-z0-9][a-z0-9.-]*(:\d+)?(/[a-z0-9][a-z0-9._-]*)*$`)

// Parse reads the text of a file that lies in a folder.
func Parse(text []byte, folder string, profiles []*model.Profile) (*File, error) {
	return parse(text, "", folder, profiles)
}

// parse lets a file that has a path remember its lines.
func parse(text []byte, path, folder string, profiles []*model.Profile) (*File, error) {
	if envelopeKey.Match(text) {
		return nil, errors.New("this is a saved plan or a backup, and not an installation file")
	}
	if err := files.CheckYAML(string(text)); err != nil {
		return nil, err
	}
	var w written
	document, err := shape.Decode(text, &w)
	if err != nil {
		return nil, err
	}
	r := reader{Document: document, folder: folder}
	var meshes []string
	for _, p := range profiles {
		meshes = append(meshes, p.Name)
		if p.Name == w.Mesh {
			r.profile = p
		}
	}
	switch {
	case w.APIVersion == "":
		return nil, r.Mistake("apiVersion", "missing; write "+shape.APIVersion)
	case w.Kind != kind:
		return nil, r.Mistake("kind", "must be "+kind)
	case w.Mesh == "":
		return nil, r.Mistake("mesh", "missing; write one of "+strings.Join(meshes, ", "))
	case r.profile == nil:
		return nil, r.Mistake("mesh", prose.Unknown("mesh", w.Mesh, meshes))
	case !slices.Contains([]string{"", inPlace, byCanary}, w.Strategy):
		return nil, r.Mistake("strategy", prose.Unknown("strategy", w.Strategy, []string{inPlace, byCanary}))
	case w.Strategy == byCanary && r.profile.Revisions == nil:
		return nil, r.Mistake("strategy", r.profile.Title+" has no revisions, so it is upgraded in place")
	}
	base := File{Mesh: w.Mesh, Charts: r.source(w.Charts), Canary: w.Strategy == byCanary}
	if path != "" {
		base.path, base.document = path, document
	}
	file, err := r.layer("", base,
		writtenEnvironment{Version: w.Version, Registry: w.Registry, Components: w.Components})
	if err == nil {
		file.Environments, err = r.environments(*file, w.Environments)
	}
	return file, err
}

// layer lays what is written at some prefix over a file.
func (r reader) layer(prefix string, file File, w writtenEnvironment) (*File, error) {
	file.Version = cmp.Or(strings.TrimSpace(w.Version), file.Version)
	file.Registry = cmp.Or(strings.TrimSuffix(w.Registry, "/"), file.Registry)
	switch {
	case !strings.ContainsAny(file.Version, "0123456789"):
		return nil, r.Mistake(prefix+"version", "must name one version; a file never means the newest")
	case file.Registry != "" && !registryName.MatchString(file.Registry):
		return nil, r.Mistake(prefix+"registry", "must be a host and an optional path, such as mirror.example.com/k8s")
	}
	prefix += "components"
	keys := slices.Sorted(maps.Keys(w.Components))
	slices.SortStableFunc(keys, func(a, b string) int { return r.Line(prefix+"."+a) - r.Line(prefix+"."+b) })
	file.Components = slices.Clone(file.Components)
	for _, key := range keys {
		at := slices.IndexFunc(file.Components, func(c Component) bool { return c.Key == key })
		if at < 0 {
			at, file.Components = len(file.Components), append(file.Components, Component{Key: key})
		}
		if len(file.Components) > maxItems {
			return nil, r.Mistake(prefix, fmt.Sprintf("more than %d", maxItems))
		}
		c, err := r.component(prefix+"."+key, file.Components[at], w.Components[key])
		if err == nil && file.Canary {
			err = r.checkForCanary(prefix+"."+key, c)
		}
		if err != nil {
			return nil, err
		}
		file.Components[at] = c
	}
	return &file, r.checkReleases(prefix, &file)
}

// source leaves alone an address, and the name of one of Helm's repositories.
func (r reader) source(location string) string {
	if location == "" || strings.Contains(location, "://") {
		return location
	}
	if _, err := os.Stat(r.path(location)); err != nil && !strings.ContainsAny(location, `./\`) {
		return location
	}
	return r.path(location)
}

func (r reader) path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(r.folder, name)
}

// overlaidImages joins the entries of one name. Kustomize would not find again an image that the first has renamed.
func overlaidImages(below, over []helm.Image) []helm.Image {
	all := slices.Clone(below)
	for _, image := range over {
		at := slices.IndexFunc(below, func(other helm.Image) bool { return other.Name == image.Name })
		if at < 0 {
			all = append(all, image)
			continue
		}
		all[at].NewName = cmp.Or(image.NewName, all[at].NewName)
		if image.NewTag+image.Digest != "" {
			all[at].NewTag, all[at].Digest = image.NewTag, image.Digest
		}
	}
	return all
}

// component lays what is written in one place over a component, which may have only its key.
func (r reader) component(at string, below Component, w writtenComponent) (c Component, err error) {
	key := below.Key
	c = Component{
		Key: key, Component: cmp.Or(w.Component, below.Component, key), Namespace: cmp.Or(w.Namespace, below.Namespace),
		Release: cmp.Or(w.Release, below.Release), ChartVersion: cmp.Or(w.ChartVersion, below.ChartVersion),
		Patches: slices.Clone(below.Patches), Images: overlaidImages(below.Images, w.Images),
	}
	if c.Component != key {
		c.Release = cmp.Or(c.Release, key)
	}
	const longestRelease = 53
	switch {
	case below.Component != "" && c.Component != below.Component:
		return c, r.Mistake(at+".component", "the file has this key for component "+below.Component)
	case c.Component == key && w.Component == "" && r.profile.Component(key) == nil:
		return c, r.Mistake(at, prose.Unknown("component", key, r.profile.ComponentNames())+
			". A name of your own needs component: below it")
	case r.profile.Component(c.Component) == nil:
		return c, r.Mistake(at+".component", prose.Unknown("component", c.Component, r.profile.ComponentNames()))
	case c.Namespace != "" && len(validation.IsDNS1123Label(c.Namespace)) > 0:
		return c, r.Mistake(at+".namespace", "must be the name of a namespace")
	case c.Release != "" && (len(validation.IsDNS1123Subdomain(c.Release)) > 0 || len(c.Release) > longestRelease):
		return c, r.Mistake(at+".release",
			"a release's name has at most 53 lower-case letters, digits, dots and hyphens")
	case len(w.ValuesFiles) > maxItems || len(w.Patches) > maxItems || len(c.Images) > maxItems:
		return c, r.Mistake(at, fmt.Sprintf("more than %d patches, images or values files", maxItems))
	case slices.ContainsFunc(w.Images, isIncomplete):
		return c, r.Mistake(at+".images", "each needs a name, and a newName, a newTag or a digest")
	}
	if c.Values, err = r.values(at, below.Values, w); err != nil {
		return c, err
	}
	for i, p := range w.Patches {
		patch, err := r.patch(p)
		if err != nil {
			return c, r.Mistake(fmt.Sprintf("%s.patches[%d]", at, i), err.Error())
		}
		c.Patches = append(c.Patches, patch)
	}
	if err := helm.CheckPatches(c.Patches); err != nil {
		return c, r.Mistake(at+".patches", err.Error())
	}
	return c, nil
}

func isIncomplete(i helm.Image) bool { return i.Name == "" || i == helm.Image{Name: i.Name} }

func (r reader) values(at string, below helm.Values, w writtenComponent) (helm.Values, error) {
	values := helm.Merge(nil, below)
	for i, name := range w.ValuesFiles {
		text, err := files.ReadText(r.path(name), helm.MaxValuesFile)
		if err != nil {
			return nil, r.Mistake(fmt.Sprintf("%s.valuesFiles[%d]", at, i), err.Error())
		}
		if err := r.Budget.Text(string(text)); err != nil {
			return nil, fmt.Errorf("%s: %w%s", name, err, shared)
		}
		parsed, err := helm.ParseValues(string(text))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		values = helm.Merge(values, parsed)
	}
	if w.Values.IsZero() || w.Values.Tag == "!!null" {
		return values, nil
	} else if w.Values.Kind != yamlv3.MappingNode {
		return nil, r.Mistake(at+".values", "expected keys and values")
	}
	keepVersions(&w.Values)
	// Helm's own reader decides what the values are, so that they mean the same as in a values file.
	text, err := yamlv3.Marshal(&w.Values)
	if err != nil {
		return nil, r.Mistake(at+".values", "cannot be read as a chart's values")
	}
	inline, err := helm.ParseValues(string(text))
	if err != nil {
		return nil, r.Mistake(at+".values", "counting from there, "+err.Error())
	}
	return helm.Merge(values, inline), nil
}

var versionKey = regexp.MustCompile(`(?i)(tag|version)$`)

// keepVersions keeps a tag such as 1.30 from becoming the number 1.3.
func keepVersions(node *yamlv3.Node) {
	for i, child := range node.Content {
		if node.Kind == yamlv3.MappingNode && i%2 == 1 && child.Tag == "!!float" &&
			versionKey.MatchString(node.Content[i-1].Value) {
			child.Tag, child.Style = "!!str", yamlv3.DoubleQuotedStyle
		}
		keepVersions(child)
	}
}

func (r reader) patch(w writtenPatch) (helm.Patch, error) {
	p := helm.Patch{Patch: w.Patch, Target: w.Target, Options: w.Options}
	if (w.Path == "") == (strings.TrimSpace(w.Patch) == "") {
		return p, errors.New("give either patch or path")
	}
	if w.Path != "" {
		text, err := files.ReadText(r.path(w.Path), maxSize)
		if err != nil {
			return p, err
		}
		p.Patch = string(text)
	}
	if err := r.Budget.Text(p.Patch); err != nil {
		return p, fmt.Errorf("in the patch, %w%s", err, shared)
	}
	return p, files.CheckYAML(p.Patch)
}

// checkReleases refuses two components that would be one release, and control planes that cannot run side by side.
func (r reader) checkReleases(prefix string, file *File) error {
	taken, planes := map[string]string{}, 0
	for _, c := range file.Components {
		known, at := r.profile.Component(c.Component), prefix+"."+c.Key
		path := c.NamespaceIn(r.profile, file.Home(r.profile, "")) + "/" + cmp.Or(c.Release, known.Release)
		if other := taken[path]; other != "" {
			return r.Mistake(at, fmt.Sprintf("component %s is release %s too; give one another release or namespace",
				other, path))
		}
		taken[path] = c.Key
		if known.Role == model.RoleControlPlane {
			planes++
		}
		if planes > 1 && r.profile.Revisions == nil {
			return r.Mistake(at, r.profile.Title+" has one control plane")
		} else if planes > 1 && file.Canary {
			return r.Mistake(at, "with strategy: canary, a file has one control plane")
		}
	}
	return nil
}

// checkForCanary refuses what would tie a component to one revision of the control plane.
func (r reader) checkForCanary(at string, c Component) error {
	rules, known := r.profile.Revisions, r.profile.Component(c.Component)
	key := rules.ValueOf(known)
	switch named := cmp.Or(helm.Text(c.Values, key), rules.Default); {
	case named != rules.Default && (known.Role == model.RoleControlPlane || key != rules.Value):
		return r.Mistake(at+".values", "with strategy: canary, meshctl names the revisions; remove "+key)
	case known.Role == model.RoleControlPlane && c.ChartVersion != "":
		return r.Mistake(at+".chartVersion", "with strategy: canary, the file's version is the control plane's")
	}
	for _, p := range c.Patches {
		if target := p.Aimed().Target; known.Role == model.RoleControlPlane && target != nil && target.Name != "" &&
			!strings.Contains(target.Name, ".*") {
			return r.Mistake(at+".patches", "with strategy: canary, each revision's objects have other names; "+
				"give the target a pattern, such as name: "+target.Name+".*")
		}
	}
	return nil
}

// Home is the namespace of the first control plane. If the file lists none, it is that of the installed one, if any.
func (f *File) Home(profile *model.Profile, installed string) string {
	plane := profile.ControlPlane()
	for _, c := range f.Components {
		if c.Component == plane.Name {
			return cmp.Or(c.Namespace, plane.Namespace)
		}
	}
	return cmp.Or(installed, plane.Namespace)
}

// NamespaceIn returns where a component goes. One that lives with the control plane follows it.
func (c Component) NamespaceIn(profile *model.Profile, home string) string {
	usual := profile.Component(c.Component).Namespace
	if usual == profile.ControlPlane().Namespace {
		usual = home
	}
	return cmp.Or(c.Namespace, usual)
}
