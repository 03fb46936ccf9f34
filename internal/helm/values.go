package helm

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	yamlv3 "go.yaml.in/yaml/v3"
	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/strvals"
	"sigs.k8s.io/yaml"

	"github.com/meshctl/meshctl/internal/files"
	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/internal/rules/secrecy"
)

// MaxValuesFile is the limit on a values file, and on a file given as a value.
// A whole release must fit in 1 MiB, compressed.
const MaxValuesFile = 5 * files.MiB

// Values are a chart's settings. Their shape is the chart's own.
type Values = map[string]any

// Merge returns base with over laid on it. Maps merge, and anything else is replaced.
func Merge(base, over Values) Values {
	merged := Values{}
	for _, layer := range []Values{base, over} {
		for key, value := range layer {
			if inner, isMap := value.(Values); isMap {
				below, _ := merged[key].(Values)
				value = Merge(below, inner)
			}
			merged[key] = value
		}
	}
	return merged
}

// List returns some texts as a value.
func List(texts []string) []any {
	items := make([]any, len(texts))
	for i, text := range texts {
		items[i] = text
	}
	return items
}

// ParseValues reads a values file. Its errors give a line, and never a value.
func ParseValues(text string) (Values, error) {
	if err := files.CheckYAML(text); err != nil {
		return nil, err
	}
	var content *yamlv3.Node
	for decoder := yamlv3.NewDecoder(strings.NewReader(text)); ; {
		var node yamlv3.Node
		if err := decoder.Decode(&node); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, cmp.Or(files.ExplainYAML(text, err), withoutQuotes(err))
		}
		switch root := node.Content[0]; {
		case root.Tag == "!!null":
		case content != nil:
			return nil, fmt.Errorf("line %d: a second document, which Helm 3 would ignore and Helm 4 would merge; "+
				"give each its own -f", node.Line)
		case root.Kind != yamlv3.MappingNode:
			return nil, fmt.Errorf("line %d: expected keys and values", root.Line)
		default:
			content = root
		}
	}
	if content == nil {
		return Values{}, nil
	}
	if err := new(files.Budget).Node(content); err != nil {
		return nil, err
	} else if err := files.CheckKeys(content); err != nil {
		return nil, err
	}
	// This decoding is the stricter; the result comes from the parser that Helm uses.
	if err := content.Decode(new(Values)); err != nil {
		return nil, withoutQuotes(err)
	}
	lines := strings.SplitAfter(text, "\n")
	for i := range lines[:content.Line-1] {
		lines[i] = "\n"
	}
	encoded, err := yaml.YAMLToJSON([]byte(strings.Join(lines, "")))
	if err != nil {
		return nil, withoutQuotes(err)
	}
	return DecodeValues(encoded)
}

var quotedValue = regexp.MustCompile("`[^`]*`|anchor '[^']*'|value: .*")

func withoutQuotes(err error) error {
	text := err.Error()
	if i := strings.Index(text, "line "); i >= 0 {
		text = text[i:]
	} else if strings.HasPrefix(text, "yaml: found ") {
		// The parser leaves out the number of the first line.
		text = "line 1: " + strings.TrimPrefix(text, "yaml: ")
	}
	return errors.New(quotedValue.ReplaceAllString(strings.Join(strings.Fields(strings.TrimPrefix(text, "yaml: ")),
		" "), "a value"))
}

// Set applies a --set expression.
func Set(values Values, expression string) error {
	return set(values, expression, strvals.ParseInto)
}

// SetString applies a --set-string expression.
func SetString(values Values, expression string) error {
	return set(values, expression, strvals.ParseIntoString)
}

// SetText sets one key to text, whatever that holds.
func SetText(values Values, key, text string) error {
	return set(values, key+"=-", func(expression string, values Values) error {
		return strvals.ParseIntoFile(expression, values, func([]rune) (any, error) { return text, nil })
	})
}

// set holds an expression to the limits, together with the values that earlier ones gave.
func set(values Values, expression string, parse func(string, Values) error) error {
	err := checkKeys(expression)
	if err == nil {
		if err := setError(expression, parse(expression, values)); err != nil {
			return err
		}
		err = new(files.Budget).Decoded(values)
	}
	if err != nil {
		key, _, _ := strings.Cut(expression, "=")
		return fmt.Errorf("%.60q: %w", key, err)
	}
	return nil
}

// setError names only the first key, since the parser's own message can quote part of a value.
func setError(expression string, err error) error {
	key, _, assigns := strings.Cut(expression, "=")
	switch {
	case !assigns || key == "":
		return fmt.Errorf("%.60q is not KEY=VALUE", key)
	case err != nil:
		return fmt.Errorf(
			`the expression for %.60q cannot be parsed; write KEY=VALUE[,KEY=VALUE], with \, for a comma in a value`,
			key)
	}
	return nil
}

// Text returns the value at a dotted path, as text.
func Text(values Values, path string) string {
	value, err := common.Values(values).PathValue(path)
	if err != nil || value == nil {
		return ""
	}
	return fmt.Sprint(value)
}

// pairScalars copies a tree, and lets replace change each scalar. counterpart is what other has in the same place, or
// nil. An item of a list goes by its name if it has one, and otherwise by its position.
func pairScalars(node, other any, at secrecy.Place, replace func(at secrecy.Place, value, counterpart any) any) any {
	switch node := node.(type) {
	case Values:
		copied := Values{}
		others, _ := other.(Values)
		for key, value := range node {
			copied[key] = pairScalars(value, others[key], at.Into(node, key), replace)
		}
		return copied
	case []any:
		copied := make([]any, len(node))
		others, _ := other.([]any)
		for i, item := range node {
			var counterpart any
			place := i
			// Several items can have one name, as the mounts of one volume do.
			if name := apiobject.NameOf(item); name != "" && (i >= len(others) || apiobject.NameOf(others[i]) != name) {
				place = slices.IndexFunc(others, func(other any) bool { return apiobject.NameOf(other) == name })
			}
			if place >= 0 && place < len(others) {
				counterpart = others[place]
			}
			copied[i] = pairScalars(item, counterpart, at.Item(node, i), replace)
		}
		return copied
	}
	return replace(at, node, other)
}
