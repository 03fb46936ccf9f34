package helm

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"sigs.k8s.io/kustomize/api/resmap"
	"sigs.k8s.io/yaml"

	"github.com/meshctl/meshctl/internal/files"
)

const (
	// maxPatches is the limit on a release's patches.
	maxPatches = 100
	// maxCopied is what all their copy operations may add.
	maxCopied = files.MiB
)

var errCopies = errors.New("their copy operations pass the limit of 1 MiB, which all the patched objects share evenly")

// CheckPatches holds a release's patches to the limits, as far as their text shows.
func CheckPatches(patches []Patch) error {
	if len(patches) > maxPatches {
		return fmt.Errorf("more than %d patches", maxPatches)
	}
	var budget files.Budget
	deepened := 0
	for i, p := range patches {
		if err := budget.Text(p.Patch); err != nil {
			return fmt.Errorf("patch %d: %w", i+1, err)
		}
		for _, op := range p.operations() {
			levels := strings.Count(op.path, "/")
			if op.kind == "move" || op.kind == "copy" {
				deepened += max(levels-strings.Count(op.from, "/"), 0)
			}
			if max(levels, deepened) > files.MaxLevels {
				return fmt.Errorf("patch %d: its operations can nest an object more than %d levels deep", i+1,
					files.MaxLevels)
			}
		}
	}
	return nil
}

type operation struct{ kind, from, path string }

// operations reads a JSON patch as kustomize does. A strategic merge patch has none.
func (p Patch) operations() (operations []operation) {
	text := []byte(strings.TrimSpace(p.Patch))
	if !json.Valid(text) {
		text, _ = yaml.YAMLToJSON(text)
	}
	decoded, _ := jsonpatch.DecodePatch(text)
	for _, op := range decoded {
		read := operation{kind: op.Kind()}
		read.path, _ = op.Path()
		read.from, _ = op.From()
		operations = append(operations, read)
	}
	return operations
}

// identityPaths lead to what a target selects by, other than labels and annotations.
var identityPaths = []string{"", "/apiVersion", "/kind", "/metadata", "/metadata/name", "/metadata/namespace"}

// copyShare holds to the limits what checked patches add to all the objects that they can select. It returns how many
// bytes one patch may copy within one object.
func copyShare(objects resmap.ResMap, patches []Patch) (int64, error) {
	var added files.Budget
	renamed, copying := 0, 0
	for i, p := range patches {
		reach := 1
		if p.Target != nil {
			// An earlier patch can give an object the labels or the name that this one looks for.
			target := *p.Target
			target.LabelSelector, target.AnnotationSelector = "", ""
			reach = min(target.count(objects)+renamed, objects.Size())
		}
		var one files.Budget
		if err := errors.Join(one.Text(p.Patch), added.Add(one, reach)); err != nil {
			return 0, fmt.Errorf("patch %d, counted once for each of the %d objects that it can select: %w", i+1,
				reach, err)
		}
		operations := p.operations()
		if p.Options != nil || slices.ContainsFunc(operations, func(op operation) bool {
			return slices.Contains(identityPaths, op.path)
		}) {
			renamed += reach
		}
		if slices.ContainsFunc(operations, func(op operation) bool { return op.kind == "copy" }) {
			copying += reach
		}
	}
	return int64(max(maxCopied/max(copying, 1), 1)), nil
}
