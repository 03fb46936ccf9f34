// Package deploy chooses the charts, the values and the identity of an install's or an upgrade's releases.
package deploy

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/meshctl/meshctl/internal/files"
	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/internal/input"
	"github.com/meshctl/meshctl/internal/installation"
)

// Flags say where the charts and values come from, as lifecycle.Charts describes.
type Flags struct {
	Source, Version                                    string
	ChartVersions, ValueFiles, Set, SetString, SetFile []string
	Stdin                                              io.Reader
}

// Inputs are the charts and values themselves, so that a saved plan can be applied anywhere.
type Inputs struct {
	Values []valueInput `json:"values,omitempty"`
	// File, if set, takes the place of Values and of the releases' earlier values.
	File *installation.File `json:"file,omitempty"`
	// Charts are by name or, where a file gives a release a version of its own, by the release's "namespace/name".
	// The first look at the cluster says which are needed.
	Charts map[string]*helm.Chart `json:"charts"`
	// Installed are the charts of the running version, where an install without a record is adopted at another.
	Installed map[string]*helm.Chart `json:"installed,omitempty"`

	source, version string
	sources         *helm.Sources
	// running is set if the file describes what runs, so that no image may change.
	running bool
	// chartVersions are by component.
	chartVersions map[string]string
}

// Read reads the values. The charts are fetched later.
func (c Flags) Read() (in Inputs, err error) {
	in.source, in.version = c.Source, c.Version
	if in.Values, err = c.readValues(); err != nil {
		return in, input.Bad(err)
	}
	in.chartVersions, err = c.versionsByComponent()
	return in, input.Bad(err)
}

// Share lets these inputs fetch together with those of other clusters.
func (in *Inputs) Share(sources *helm.Sources) { in.sources = sources }

// DefaultVersion chooses the version, unless the flags have.
func (in *Inputs) DefaultVersion(version string) { in.version = cmp.Or(in.version, version) }

// Digests tell these inputs, for a revision, from others: with their values, and without.
func (in *Inputs) Digests(revision string) (all, charts string, err error) {
	withValues, without := sha256.New(), sha256.New()
	both := json.NewEncoder(io.MultiWriter(withValues, without))
	err = errors.Join(json.NewEncoder(withValues).Encode(in.Values), both.Encode(revision))
	if in.File != nil {
		err = errors.Join(err, json.NewEncoder(withValues).Encode(in.File))
	}
	for _, name := range slices.Sorted(maps.Keys(in.Charts)) {
		err = errors.Join(err, both.Encode(in.Charts[name].Files))
	}
	return hex.EncodeToString(withValues.Sum(nil)[:4]), hex.EncodeToString(without.Sum(nil)[:4]), err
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

// readValues reads the files, and checks that every input parses.
func (c Flags) readValues() ([]valueInput, error) {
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
			inputs = append(inputs, parts...)
			if err != nil {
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

func (c Flags) load(in valueInput) (inputs []valueInput, err error) {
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
			in.Name = key
			if err == nil {
				in.Text, err = c.readFile(path)
			}
			inputs = append(inputs, in)
		}
		return inputs, err
	}
	return []valueInput{in}, err
}

func (c Flags) readFile(path string) (string, error) {
	if path != "-" {
		text, err := files.ReadText(path, helm.MaxValuesFile)
		return string(text), err
	}
	if c.Stdin == nil {
		return "", errors.New("-: standard input can be read only once")
	}
	text, err := files.Text(c.Stdin, helm.MaxValuesFile)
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
	if err := new(files.Budget).Decoded(values); err != nil {
		return fmt.Errorf("%s, with the files before it: %w", in.Name, err)
	}
	return nil
}
