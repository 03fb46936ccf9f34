package files

import (
	"fmt"
	"regexp"
	"strings"

	yamlv3 "go.yaml.in/yaml/v3"
)

var (
	// noBreakSpace finds one where YAML's structure needs a plain space, as in text copied from a web page.
	noBreakSpace = regexp.MustCompile(`(?m)^ *(- *)?([\w.-]+:)?\x{a0}`)
	tabIndent    = regexp.MustCompile(`(?m)^ *\t`)
	fence        = regexp.MustCompile("(?m)^```")
)

func faultAt(pattern *regexp.Regexp, text, fault string) error {
	if at := pattern.FindStringIndex(text); at != nil {
		return fmt.Errorf("line %d: %s", strings.Count(text[:at[0]], "\n")+1, fault)
	}
	return nil
}

// CheckYAML refuses what a YAML parser would accept, and read as something other than it looks.
func CheckYAML(text string) error {
	return faultAt(noBreakSpace, text, "a no-break space, which YAML takes for text; use a plain one")
}

// CheckKeys refuses a repeated key. The decoder does too, but with a message for each pair of them.
func CheckKeys(node *yamlv3.Node) error {
	lines := map[string]int{}
	for i, child := range node.Content {
		if node.Kind == yamlv3.MappingNode && i%2 == 0 {
			key := fmt.Sprint(child.Kind, " ", child.Value)
			if first, repeated := lines[key]; repeated {
				return fmt.Errorf("line %d: key %.60q is given twice, first in line %d", child.Line, child.Value, first)
			}
			lines[key] = child.Line
		}
		if err := CheckKeys(child); err != nil {
			return err
		}
	}
	return nil
}

// ExplainYAML names the cause of a parser's error where the parser does not, and otherwise returns nil.
func ExplainYAML(text string, err error) error {
	if !strings.Contains(err.Error(), "cannot start any token") {
		return nil
	}
	if err := faultAt(fence, text, "a Markdown fence; keep only the YAML inside it"); err != nil {
		return err
	}
	return faultAt(tabIndent, text, "a tab, which YAML does not allow as indentation; use spaces")
}
