// Package mesh holds the built-in mesh profiles and reads those that users write.
package mesh

import (
	"embed"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/meshctl/meshctl/internal/files"
	"github.com/meshctl/meshctl/internal/shape"
	"github.com/meshctl/meshctl/model"
)

// maxSize is the limit on a profile file.
const maxSize = 1 * files.MiB

//go:embed profiles/*.yaml
var builtIn embed.FS

// Source is the text of a profile and where it came from.
type Source struct {
	File string `json:"file"`
	Text string `json:"text"`
}

// Read returns the text of some profile files, and all the profiles that there are with them.
func Read(paths []string) ([]Source, []*model.Profile, error) {
	sources := make([]Source, len(paths))
	for i, path := range paths {
		text, err := files.ReadText(path, maxSize)
		if err != nil {
			return nil, nil, fmt.Errorf("profile %w", err)
		}
		sources[i] = Source{File: path, Text: string(text)}
	}
	profiles, err := Profiles(sources)
	return sources, profiles, err
}

// Profiles returns the built-in profiles and those from the sources, by name. A source replaces a built-in of its name.
func Profiles(sources []Source) ([]*model.Profile, error) {
	entries, err := builtIn.ReadDir("profiles")
	if err != nil {
		return nil, err
	}
	var all []Source
	for _, entry := range entries {
		text, err := builtIn.ReadFile("profiles/" + entry.Name())
		if err != nil {
			return nil, err
		}
		all = append(all, Source{File: entry.Name(), Text: string(text)})
	}
	byName := map[string]*model.Profile{}
	for _, source := range append(all, sources...) {
		profile, err := parse([]byte(source.Text))
		if err != nil {
			return nil, fmt.Errorf("profile %s: %w", source.File, err)
		}
		byName[profile.Name] = profile
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b *model.Profile) int {
		return strings.Compare(a.Name, b.Name)
	}), nil
}

func parse(text []byte) (*model.Profile, error) {
	profile := &model.Profile{}
	d, err := shape.Decode(text, profile)
	if err != nil {
		return nil, err
	}
	return profile, document{d}.validate(profile)
}
