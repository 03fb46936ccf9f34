package memo_test

import (
	"slices"
	"testing"

	"github.com/meshctl/meshctl/internal/memo"
)

func TestOnlyTheLatestAreRemembered(t *testing.T) {
	cache := memo.New[int](2)
	var computed []string
	for _, text := range []string{"a", "bb", "a", "ccc", "a", "bb"} {
		length, err := cache.Get(text, func() (int, error) {
			computed = append(computed, text)
			return len(text), nil
		})
		if length != len(text) || err != nil {
			t.Fatalf("%s gave %d, %v", text, length, err)
		}
	}
	if want := []string{"a", "bb", "ccc", "bb"}; !slices.Equal(computed, want) {
		t.Fatalf("computed %v, want %v", computed, want)
	}
}
