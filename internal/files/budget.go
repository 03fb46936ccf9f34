package files

import (
	"errors"
	"fmt"
	"strings"
)

// The limits on what a text comes to once its aliases are expanded. A key counts as a value.
const (
	MaxValues = 100_000
	MaxLevels = 100
	// maxKeys is lower, since YAML's libraries compare each key of a map with every other.
	maxKeys  = 10_000
	maxBytes = 16 * MiB
)

// These name the limit that was passed.
var (
	ErrTooMany  = errors.New("more than 100,000 values, counting aliases")
	ErrTooDeep  = fmt.Errorf("nested more than %d levels deep, counting aliases", MaxLevels)
	errTooWide  = errors.New("more than 10,000 keys in one map")
	errTooLarge = fmt.Errorf("more than %d MiB of text, counting aliases and indentation", maxBytes/MiB)
)

// Budget holds one text, or several together, to the limits. The zero value has nothing spent.
type Budget struct{ values, bytes int }

// Add spends what another budget has spent, some number of times.
func (b *Budget) Add(other Budget, times int) error {
	return b.spend(other.values*times, other.bytes*times)
}

func (b *Budget) spend(values, bytes int) error {
	b.values, b.bytes = b.values+values, b.bytes+bytes
	switch {
	case b.values > MaxValues:
		return ErrTooMany
	case b.bytes > maxBytes:
		return errTooLarge
	}
	return nil
}

// node spends one value that has some text, and some keys if it is a map.
func (b *Budget) node(text string, keys, level int) error {
	if level > MaxLevels {
		return ErrTooDeep
	} else if keys > maxKeys {
		return errTooWide
	}
	// Written as YAML, each line of a value is indented. Past the margin, each word gets a line.
	const margin = 80
	indent, lines := 2*level, 1+strings.Count(text, "\n")
	if indent > margin/2 {
		lines += strings.Count(text, " ")
	}
	return b.spend(1, len(text)+lines*indent)
}

// Decoded spends a value that was decoded from JSON or YAML.
func (b *Budget) Decoded(value any) error { return b.decoded(value, 0) }

func (b *Budget) decoded(value any, level int) (err error) {
	switch value := value.(type) {
	case map[string]any:
		err = b.node("", len(value), level)
		for key, inner := range value {
			if err == nil {
				err = b.node(key, 0, level+1)
			}
			if err == nil {
				err = b.decoded(inner, level+1)
			}
		}
	case []any:
		err = b.node("", 0, level)
		for i := 0; i < len(value) && err == nil; i++ {
			err = b.decoded(value[i], level+1)
		}
	default:
		text, _ := value.(string)
		err = b.node(text, 0, level)
	}
	return err
}
