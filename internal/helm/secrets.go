package helm

import (
	"fmt"
	"maps"
	"slices"

	"sigs.k8s.io/yaml"

	"github.com/meshctl/meshctl/internal/rules/secrecy"
)

// FromCluster stands, in an installation file, for a value that is taken from the installed release.
const FromCluster = "(from the cluster)"

// withhold puts a marker in place of the secret values, and names them.
func (m *mask) withhold(values Values) (_ Values, paths []string) {
	withheld, _ := secrecy.Rewrite(values, secrecy.Place{}, func(at secrecy.Place, value any) any {
		if !m.Holds(at, value) {
			return value
		}
		paths = append(paths, at.Path)
		return FromCluster
	}).(Values)
	return withheld, paths
}

// content is a patch as a tree, or as its text if that is no YAML.
func (p Patch) content() (content any) {
	if CheckPatches([]Patch{p}) != nil || yaml.Unmarshal([]byte(p.Patch), &content) != nil {
		return p.Patch
	}
	if p.Target != nil && p.Target.Kind == "Secret" {
		return Values{"kind": "Secret", "data": withoutAddresses(content)}
	}
	return content
}

// withoutAddresses returns what a patch gives to a Secret, without the words that say where.
func withoutAddresses(content any) (given []any) {
	operations, _ := content.([]any)
	for _, entry := range append(operations, content) {
		fields, _ := entry.(Values)
		given = append(given, fields["value"], fields["data"], fields["stringData"])
	}
	return given
}

func (m *mask) holdsPatch(p Patch) bool {
	content := p.content()
	fields, _ := content.(Values)
	_, unread := content.(string)
	_, paths := m.withhold(Values{"": content})
	return unread || len(paths) > 0 || fields["kind"] == "Secret"
}

// Unfilled names the markers of a file that the release cannot fill: those that it has no value for, and those whose
// item it cannot tell from the others of its list.
type Unfilled struct{ Missing, Uncertain []string }

// CarryOver fills in the values and the patches that a file leaves to the cluster.
func (d *Deployment) CarryOver(given Values, patches []Patch) (Values, []Patch, Unfilled) {
	var stored Values
	if d.base != nil {
		stored = d.deployedValues()
		d.mask.learnRelease(stored, d.base.overlay())
		d.mask.LearnObjects(slices.Collect(maps.Values(d.storedManifests()[0]))...)
	}
	f := &filler{mask: d.mask}
	filled, _ := f.fill(given, stored, secrecy.Place{}).(Values)
	return filled, f.fillPatches(patches, d.base.overlay().Patches), f.Unfilled
}

// KnowSecretsOf masks, in all that is said of this release, what another has shown to be secret.
func (d *Deployment) KnowSecretsOf(other *Deployment) { d.mask = other.mask }

// HoldSecret masks some texts in all that is said of the release.
func (d *Deployment) HoldSecret(texts []string) {
	d.mask.LearnValues(Values{"kind": "Secret", "data": List(texts)})
}

// HoldSecret masks some texts in all that is said of any release, since one can inherit another's values.
func (records *Records) HoldSecret(texts []string) {
	records.secrets = append(records.secrets, texts...)
}

// Hidden masks the release's secrets in a text.
func (d *Deployment) Hidden(text string) string { return d.mask.text(text) }

// Withheld returns, after a rendering, the values with a marker in place of each secret, and whether a patch has one.
func (d *Deployment) Withheld() (values Values, inPatches bool) {
	values, _ = d.mask.withhold(d.Values)
	return values, slices.ContainsFunc(d.Overlay.Patches, d.mask.holdsPatch)
}

type filler struct {
	Unfilled
	mask *mask
}

// fill copies what a file has in a place, with its markers filled from what the release has there.
func (f *filler) fill(given, stored any, at secrecy.Place) any {
	switch given := given.(type) {
	case Values:
		filled := Values{}
		entries, _ := stored.(Values)
		for _, key := range slices.Sorted(maps.Keys(given)) {
			filled[key] = f.fill(given[key], entries[key], at.Into(given, key))
		}
		return filled
	case []any:
		items, _ := stored.([]any)
		return f.fillList(given, items, at)
	}
	if given != FromCluster {
		return given
	} else if stored == nil {
		f.Missing = append(f.Missing, at.Path)
	}
	// Whoever wrote the marker holds the value to be secret.
	f.mask.LearnValues(Values{"kind": "Secret", "data": stored})
	return stored
}

func (f *filler) fillList(given, stored []any, at secrecy.Place) []any {
	filled, places := slices.Clone(given), f.places(given, stored, at)
	for i, item := range given {
		switch shared := slices.Index(places, places[i]) < i; {
		case !hasMarker(item):
		case len(stored) == 0:
			filled[i] = f.fill(item, nil, at.Item(given, i))
		case places[i] < 0 || shared:
			f.Uncertain = append(f.Uncertain, at.Item(given, i).Path)
		default:
			filled[i] = f.fill(item, stored[places[i]], at.Item(given, i))
		}
	}
	return filled
}

// places says which of a release's items each of a file's is, or -1 where that is not certain.
// Position counts only while the whole list is as it was, since otherwise one server could get another's password.
func (f *filler) places(given, stored []any, at secrecy.Place) []int {
	unchanged, places := fits(given, stored), make([]int, len(given))
	for i, item := range given {
		if places[i] = -1; unchanged {
			places[i] = i
		} else if hasMarker(item) {
			places[i] = f.placeOf(item, stored, at)
		}
	}
	return places
}

// identityKeys tell the items of a list apart, even once their other fields have been edited.
var identityKeys = []string{"name", "url"}

func (f *filler) placeOf(item any, stored []any, at secrecy.Place) int {
	fields, _ := item.(Values)
	tests := []func(other any) bool{
		func(other any) bool { return fits(item, other) && f.marksSecrets(item, other, at) },
	}
	for _, key := range identityKeys {
		if identity := fields[key]; identity != nil && identity != FromCluster {
			tests = append(tests, func(other any) bool {
				others, _ := other.(Values)
				return sameValues(others[key], identity)
			})
		}
	}
	for _, test := range tests {
		if first := slices.IndexFunc(stored, test); first >= 0 && !slices.ContainsFunc(stored[first+1:], test) {
			return first
		}
	}
	return -1
}

// marksSecrets reports whether each marker of an item stands for something that an export would withhold.
func (f *filler) marksSecrets(item, stored any, at secrecy.Place) bool {
	all := true
	pairScalars(item, stored, at, func(at secrecy.Place, value, held any) any {
		all = all && (value != FromCluster || f.mask.Holds(at, held))
		return value
	})
	return all
}

// fits reports whether part of a file equals what a release has, with a marker standing for anything.
func fits(given, stored any) bool {
	switch given := given.(type) {
	case Values:
		entries, isMap := stored.(Values)
		return isMap && maps.EqualFunc(given, entries, fits)
	case []any:
		items, isList := stored.([]any)
		return isList && slices.EqualFunc(given, items, fits)
	}
	return given == FromCluster || sameValues(given, stored)
}

func hasMarker(node any) (found bool) {
	secrecy.Rewrite(node, secrecy.Place{}, func(_ secrecy.Place, value any) any {
		found = found || value == FromCluster
		return value
	})
	return found
}

// fillPatches goes by target. Several secret patches of one target are told apart only by all being there, in order.
func (f *filler) fillPatches(given, stored []Patch) []Patch {
	filled := slices.Clone(given)
	for i, p := range given {
		if p.Patch != FromCluster {
			continue
		}
		elsewhere := func(other Patch) bool { return !sameValues(p.Aimed().Target, other.Aimed().Target) }
		markers := func(patches []Patch) int {
			return len(slices.DeleteFunc(slices.Clone(patches), func(other Patch) bool {
				return other.Patch != FromCluster || elsewhere(other)
			}))
		}
		held := slices.DeleteFunc(slices.Clone(stored), func(other Patch) bool {
			spelled := slices.ContainsFunc(given, func(own Patch) bool { return own.Patch == other.Patch })
			return spelled || elsewhere(other) || !f.mask.holdsPatch(other)
		})
		switch path := fmt.Sprintf("patches[%d]", i); len(held) {
		case 0:
			f.Missing = append(f.Missing, path)
		case markers(given):
			filled[i].Patch = held[markers(given[:i])].Patch
		default:
			f.Uncertain = append(f.Uncertain, path)
		}
	}
	return filled
}
