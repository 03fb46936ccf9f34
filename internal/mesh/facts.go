package mesh

import (
	"bytes"
	"embed"
	"fmt"
	"sync"

	yamlv3 "go.yaml.in/yaml/v3"

	"github.com/meshctl/meshctl/internal/rules/facts"
	"github.com/meshctl/meshctl/model"
)

//go:embed all:facts
var factFiles embed.FS

var knownFacts sync.Map

// Facts returns what is known of a mesh, which for a mesh of the user's is only how the Gateway API refers to things.
func Facts(mesh string) *facts.Facts {
	load, _ := knownFacts.LoadOrStore(mesh, sync.OnceValue(func() *facts.Facts {
		known, common := readFacts(mesh), readFacts("_gateway-api")
		known.References = append(known.References, common.References...)
		known.Consulted = append(known.Consulted, common.Consulted...)
		return known
	}))
	return load.(func() *facts.Facts)() //nolint:forcetypeassert // Nothing else is stored.
}

func readFacts(name string) *facts.Facts {
	known := &facts.Facts{}
	if text, err := factFiles.ReadFile("facts/" + name + ".yaml"); err == nil {
		decoder := yamlv3.NewDecoder(bytes.NewReader(text))
		decoder.KnownFields(true)
		if err := decoder.Decode(known); err != nil {
			panic(fmt.Sprintf("the built-in facts of %s: %v", name, err))
		}
	}
	return known
}

// FactFields selects what a look must read for the facts of some meshes to be applied.
func FactFields(profiles []*model.Profile) (wanted model.Matches) {
	for _, p := range profiles {
		wanted = append(wanted, Facts(p.Name).Fields()...)
	}
	return wanted
}
