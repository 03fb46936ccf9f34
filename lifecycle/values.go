package lifecycle

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/meshctl/meshctl/internal/files"
	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// maxValues is the limit on a values file, and on a file given as a value. A whole release must fit in 1 MiB, compressed.
const maxValues = 5 * files.MiB

// Charts says where an install's or upgrade's charts and values come from.
// Each value may start with "component:"; without that it is the control plane's.
type Charts struct {
	// Source is a folder, a repository's URL or name, or an OCI registry. It defaults to the profile's repository.
	Source string
	// Version is the mesh's or the control-plane chart's. It defaults to the newest, or for a repeated install the installed one.
	Version string
	// ChartVersions, each "component:version", choose the charts that have numbers of their own.
	ChartVersions []string
	// ValueFiles are paths, or "-" for Stdin. The four lists apply in this order, as in Helm.
	ValueFiles []string
	Set        []string
	SetString  []string
	SetFile    []string
	Stdin      io.Reader
}

// valueInput is one values flag, with any file read, so that a saved plan needs nothing else.
type valueInput struct {
	Flag      string `json:"flag"`
	Component string `json:"component,omitempty"`
	// Name is the file's, or for --set-file the key.
	Name string `json:"name,omitempty"`
	Text string `json:"text"`
}

var componentPrefix = regexp.MustCompile(`^([a-z][a-z0-9-]+):(.*)$`)

func splitComponent(argument string) (component, rest string) {
	first, others, multiline := strings.Cut(argument, "\n")
	parts := componentPrefix.FindStringSubmatch(first)
	if _, err := os.Stat(argument); parts == nil || err == nil || strings.HasPrefix(parts[2], "//") {
		return "", argument
	}
	if multiline {
		return parts[1], parts[2] + "\n" + others
	}
	return parts[1], parts[2]
}

// read reads the files, and checks that every input parses.
func (c Charts) read() ([]valueInput, error) {
	var inputs []valueInput
	for _, group := range []struct {
		flag      string
		arguments []string
	}{{"--values", c.ValueFiles}, {"--set", c.Set}, {"--set-string", c.SetString}, {"--set-file", c.SetFile}} {
		for _, argument := range group.arguments {
			in := valueInput{Flag: group.flag}
			in.Component, in.Text = splitComponent(argument)
			parts, err := c.load(in)
			for _, part := range parts {
				err = errors.Join(err, part.apply(helm.Values{}))
			}
			if inputs = append(inputs, parts...); err != nil {
				return nil, fmt.Errorf("%s %w", group.flag, err)
			}
			if in.Text == "-" {
				c.Stdin = nil
			}
		}
	}
	return inputs, nil
}

var nextAssignment = regexp.MustCompile(`,([^,=/]+=)`)

func (c Charts) load(in valueInput) (inputs []valueInput, err error) {
	switch in.Flag {
	case "--values":
		in.Name = in.Text
		in.Text, err = c.readFile(in.Name)
	case "--set-file":
		for assignment := range strings.SplitSeq(nextAssignment.ReplaceAllString(in.Text, "\x00$1"), "\x00") {
			key, path, _ := strings.Cut(assignment, "=")
			if key == "" || path == "" {
				return nil, fmt.Errorf("%q is not KEY=FILE", assignment)
			}
			if in.Name = key; err == nil {
				in.Text, err = c.readFile(path)
			}
			inputs = append(inputs, in)
		}
		return inputs, err
	}
	return []valueInput{in}, err
}

func (c Charts) readFile(path string) (string, error) {
	if path != "-" {
		text, err := files.ReadText(path, maxValues)
		return string(text), err
	}
	if c.Stdin == nil {
		return "", errors.New("-: standard input can be read only once")
	}
	text, err := files.Text(c.Stdin, maxValues)
	if err != nil {
		return "", fmt.Errorf("-: %w", err)
	}
	return string(text), nil
}

func (in valueInput) apply(values helm.Values) error {
	switch in.Flag {
	case "--set":
		return helm.Set(values, in.Text)
	case "--set-string":
		return helm.SetString(values, in.Text)
	case "--set-file":
		return helm.SetText(values, in.Name, files.TidyPEM(in.Text))
	}
	parsed, err := helm.ParseValues(in.Text)
	if err != nil {
		return fmt.Errorf("%s: %w", in.Name, err)
	}
	for key, value := range helm.Merge(values, parsed) {
		values[key] = value
	}
	return nil
}

// givenValues merges the flags, by component.
func givenValues(profile *model.Profile, placement *plan.Placement, inputs []valueInput) (map[string]helm.Values, error) {
	given := map[string]helm.Values{}
	for _, r := range placement.Releases {
		given[r.Component.Name] = helm.Values{}
	}
	for _, in := range inputs {
		name := cmp.Or(in.Component, profile.ControlPlane().Name)
		if profile.Component(name) != nil && given[name] == nil {
			return nil, fmt.Errorf("%s is for component %s, which this run does not deploy; add --with %[2]s", in.Flag, name)
		} else if given[name] == nil {
			return nil, fmt.Errorf("%s: %s", in.Flag, prose.Unknown("component", name, profile.ComponentNames()))
		}
		// Taken for "not given", a failed export would leave the old identity in place, or have a new root made.
		if id := profile.Identity; id != nil && in.Flag == "--set-file" && strings.TrimSpace(in.Text) == "" &&
			slices.Contains([]string{id.AnchorValue, id.IssuerValue, id.IssuerKeyValue}, in.Name) {
			return nil, fmt.Errorf("--set-file %s: the file is empty", in.Name)
		}
		if err := in.apply(given[name]); err != nil {
			return nil, fmt.Errorf("%s %w", in.Flag, err)
		}
	}
	return given, nil
}

// impliedValues returns what the profile sets on a release because of where it goes and what comes with it.
func impliedValues(profile *model.Profile, placement *plan.Placement, c *model.Component, req plan.DeployRequest) (helm.Values, error) {
	values, err := valuesSetBy(profile, placement.Requested, c)
	errs := []error{err}
	if c.HomeValue != "" && placement.Home != profile.ControlPlane().Namespace && slices.Contains(placement.Added, c.Name) {
		errs = append(errs, helm.SetText(values, c.HomeValue, placement.Home))
	}
	if revisions := profile.Revisions; revisions != nil && req.Revision != "" && req.Revision != revisions.Default {
		if c.Role == model.RoleControlPlane {
			errs = append(errs, helm.SetText(values, revisions.Value, req.Revision))
		}
		if target, key := splitComponent(revisions.DefaultValue); target == c.Name && slices.Contains(placement.Added, c.Name) && placement.Beside == nil {
			errs = append(errs, helm.SetText(values, key, req.Revision))
		}
	}
	// These find their control plane by its revision, and would otherwise stay with the old one, or find none.
	if follows := c.Role == model.RoleGateway || c.Role == model.RoleNodeProxy; follows && req.Revision != "" && slices.Contains(placement.Requested, c.Name) {
		revision := req.Revision
		if revision == profile.Revisions.Default {
			revision = ""
		}
		errs = append(errs, helm.SetText(values, profile.Revisions.Value, revision))
	}
	return values, errors.Join(errs...)
}

// valuesSetBy returns what the named components need of another.
func valuesSetBy(profile *model.Profile, names []string, c *model.Component) (helm.Values, error) {
	values := helm.Values{}
	var errs []error
	for _, name := range names {
		for _, expression := range profile.Component(name).Set {
			if target, rest := splitComponent(expression); cmp.Or(target, name) == c.Name {
				errs = append(errs, helm.Set(values, rest))
			}
		}
	}
	return values, errors.Join(errs...)
}
