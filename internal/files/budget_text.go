package files

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"strings"

	yamlv3 "go.yaml.in/yaml/v3"
)

// Text spends a text in YAML or JSON, without expanding it. What does not parse is left for its reader to refuse.
func (b *Budget) Text(text string) error {
	start := *b
	for root := range documents(text) {
		if err := b.Node(root); err != nil {
			return err
		}
	}
	// Some JSON, such as that with a surrogate pair, is no YAML.
	var decoded any
	if *b == start && json.Unmarshal([]byte(text), &decoded) == nil {
		if err := b.Decoded(decoded); err != nil {
			return err
		}
	}
	// White space takes time to read too.
	return b.spend(0, max(len(text)-(b.bytes-start.bytes), 0))
}

// Node spends a parsed document. Its errors give a line.
func (b *Budget) Node(root *yamlv3.Node) error { return b.walk(root, 0, nil, true) }

// Aliases spends only what a text's aliases stand for, so it suits manifests and indexes, which can be large.
func (b *Budget) Aliases(text string) error {
	if !mayHaveAlias(text) {
		return nil
	}
	for root := range documents(text) {
		if err := b.walk(root, 0, nil, false); err != nil {
			return err
		}
	}
	return nil
}

// CheckAliases holds the aliases of one text to the limits.
func CheckAliases(text string) error { return new(Budget).Aliases(text) }

// CheckSettings holds to the limits the aliases in the files of settings that kubectl's and Helm's libraries read.
// One that cannot be opened is left to them.
func CheckSettings(paths ...string) error {
	const maxSettings = 64 * MiB
	for _, path := range paths {
		text, err := ReadRegular(path, maxSettings)
		if err != nil && !errors.Is(err, fs.ErrPermission) {
			return err
		} else if err := CheckAliases(string(text)); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	return nil
}

// walk ends even in an alias that contains itself, since that is too deep. via is the outermost alias, if any.
func (b *Budget) walk(node *yamlv3.Node, level int, via *yamlv3.Node, all bool) error {
	if node.Kind == yamlv3.AliasNode {
		if via == nil {
			via = node
		}
		node = node.Alias
	}
	if all || via != nil {
		keys, line := 0, node.Line
		if node.Kind == yamlv3.MappingNode {
			keys = len(node.Content) / 2
		}
		if via != nil {
			line = via.Line
		}
		// A patch keeps its comments and tags.
		text := node.Value + node.HeadComment + node.LineComment + node.FootComment
		if node.Style&yamlv3.TaggedStyle != 0 {
			text += node.Tag
		}
		if err := b.node(text, keys, level); err != nil {
			return fmt.Errorf("line %d: %w", line, err)
		}
	}
	for _, child := range node.Content {
		if err := b.walk(child, level+1, via, all); err != nil {
			return err
		}
	}
	return nil
}

// documents yields the root of each document, up to the first that does not parse.
func documents(text string) iter.Seq[*yamlv3.Node] {
	return func(yield func(*yamlv3.Node) bool) {
		for decoder := yamlv3.NewDecoder(strings.NewReader(text)); ; {
			var document yamlv3.Node
			if decoder.Decode(&document) != nil || len(document.Content) > 0 && !yield(document.Content[0]) {
				return
			}
		}
	}
}

// mayHaveAlias spares most texts a second parsing: an alias needs an anchor, and each is a sign before a name.
func mayHaveAlias(text string) bool {
	return strings.HasPrefix(text, "\xff\xfe") || strings.HasPrefix(text, "\xfe\xff") ||
		hasName(text, "&") && hasName(text, "*")
}

func hasName(text, sign string) bool {
	for found := true; found; {
		if _, text, found = strings.Cut(text, sign); text != "" && isNameStart(text[0]) {
			return true
		}
	}
	return false
}

func isNameStart(c byte) bool {
	return c == '_' || c == '-' || '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
}
