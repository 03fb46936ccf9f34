package helm

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"helm.sh/helm/v4/pkg/strvals"

	"github.com/meshctl/meshctl/internal/files"
)

var (
	escaped = regexp.MustCompile(`(?s)\\.`)
	// assignment captures a key. A value is a list in braces, or ends at a comma.
	assignment = regexp.MustCompile(`([^=]*)(?:=(?:\{[^}]*\},?|[^,]*,?))?`)
	listIndex  = regexp.MustCompile(`\[\+?(\d+)\]`)
)

// checkKeys judges the keys of a --set expression before Helm's parser makes a list as long as each index.
func checkKeys(expression string) error {
	expression = escaped.ReplaceAllStringFunc(expression, func(pair string) string {
		if strings.ContainsAny(pair[1:], `.,=[]{}\`) {
			return "_"
		}
		return pair[1:]
	})
	lengths, items := map[string]int{}, 0
	for _, match := range assignment.FindAllStringSubmatch(expression, -1) {
		key := match[1]
		if dots := strings.Count(key, "."); dots > strvals.MaxNestedNameLevel {
			return fmt.Errorf("a key has more than %d dots", strvals.MaxNestedNameLevel)
		} else if dots+strings.Count(key, "[") >= files.MaxLevels {
			return files.ErrTooDeep
		}
		for _, at := range listIndex.FindAllStringSubmatchIndex(key, -1) {
			// A number that is out of range comes back as the largest.
			index, _ := strconv.Atoi(key[at[2]:at[3]])
			if index > strvals.MaxIndex {
				return fmt.Errorf("a list's index is above %d", strvals.MaxIndex)
			}
			list := key[:at[0]]
			items += max(index+1-lengths[list], 0)
			if lengths[list] = max(lengths[list], index+1); items > files.MaxValues {
				return files.ErrTooMany
			}
		}
	}
	return nil
}
