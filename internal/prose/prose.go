// Package prose turns counts, lists and commands into words for messages.
package prose

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/xrash/smetrics"
	"k8s.io/apimachinery/pkg/util/duration"
)

// Count writes "1 pod" or "3 pods".
func Count(n int, noun string) string {
	switch {
	case n == 1, noun == "Endpoints":
	case strings.HasSuffix(noun, "s"), strings.HasSuffix(noun, "sh"), strings.HasSuffix(noun, "ch"),
		strings.HasSuffix(noun, "x"):
		noun += "es"
	case strings.HasSuffix(noun, "y") && !strings.HasSuffix(noun, "ay") && !strings.HasSuffix(noun, "ey"):
		noun = strings.TrimSuffix(noun, "y") + "ies"
	default:
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// Some lists the first few items and counts the rest.
func Some[T any](items []T, limit int) string {
	words := make([]string, 0, limit)
	for _, item := range items[:min(limit, len(items))] {
		words = append(words, fmt.Sprint(item))
	}
	text := strings.Join(words, ", ")
	if rest := len(items) - limit; rest > 0 {
		text += fmt.Sprintf(" and %d more", rest)
	}
	return text
}

// Age writes a duration as kubectl does.
func Age(d time.Duration) string { return duration.HumanDuration(max(d, 0)) }

var plainWord = regexp.MustCompile(`^[A-Za-z0-9_./:=@,+-]+$`)

// Command joins words into a line that a POSIX shell reads back as the same words.
func Command(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = word
		if !plainWord.MatchString(word) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}

// Unknown says that a word is none of the valid ones, and suggests the nearest.
func Unknown(what, word string, valid []string) string {
	return Mistaken(what, word, "", valid)
}

// Mistaken is Unknown for a caller that may know what was meant. With "" for that, it suggests the nearest.
func Mistaken(what, word, meant string, valid []string) string {
	text := fmt.Sprintf("unknown %s %q", what, word)
	meant = cmp.Or(meant, nearest(word, valid))
	if meant != "" {
		text += fmt.Sprintf("; did you mean %q?", meant)
	} else {
		text += "."
	}
	if len(valid) == 0 {
		return text + " There are none."
	}
	return text + " Valid: " + Some(valid, 50)
}

// DidYouMean is a sentence, with a leading space, that offers the nearest of the known words.
// It is empty if none is near.
func DidYouMean(word string, known []string) string {
	if nearest := nearest(word, known); nearest != "" {
		return " Did you mean " + nearest + "?"
	}
	return ""
}

func nearest(word string, valid []string) string {
	const longestWord = 256
	word = strings.ToLower(word[:min(len(word), longestWord)])
	best, bestDistance := "", len(word)/3+2
	for _, candidate := range valid {
		distance := smetrics.WagnerFischer(word, strings.ToLower(candidate), 1, 1, 1)
		if len(word) > 2 && strings.HasPrefix(candidate, word) {
			distance = 1
		}
		if distance < bestDistance {
			best, bestDistance = candidate, distance
		}
	}
	return best
}
