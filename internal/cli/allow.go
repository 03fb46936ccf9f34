package cli

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/meshctl/meshctl/model"
)

// ownFlags are the blockers that --allow does not accept, because they need a choice and not just consent.
var ownFlags = map[model.Code]string{
	model.ForeignResource: "--foreign", model.MeshedWorkload: "--workloads", model.StuckFinalizer: "--remove-finalizer",
	model.StuckPod: "--force-pods", model.UnlistedComponent: "--prune",
}

var objectName = regexp.MustCompile(`^([A-Za-z0-9]+)//?([^/*]+(?:/[^/*]+)?)$`)

// allowed reads CODE, or CODE=KIND/NAMESPACE/NAME.
func (s *session) allowed(word string) (model.Code, error) {
	code, object, narrowed := strings.Cut(word, "=")
	entry, err := s.manual.Lookup(code)
	switch parts := objectName.FindStringSubmatch(object); {
	case err != nil:
		return "", fmt.Errorf("--allow: %w", err)
	case ownFlags[entry.Code] != "":
		return "", fmt.Errorf("--allow does not accept %s, which has a flag of its own: %s", code, ownFlags[entry.Code])
	case !narrowed:
		return entry.Code, nil
	case entry.Code.ChangesWholeRun():
		return "", fmt.Errorf("--allow %s changes the whole run, so it takes no object", code)
	case parts == nil:
		return "", fmt.Errorf("--allow %s: name the object as KIND/NAMESPACE/NAME, or as KIND/NAME", word)
	default:
		return entry.Code.For(parts[1], parts[2]), nil
	}
}
