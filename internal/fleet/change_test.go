package fleet

import (
	"strings"
	"testing"
)

func TestStagesOfAllClustersShareOneOrder(t *testing.T) {
	for lists, want := range map[string]string{
		"":              "",
		"a b c, a b c":  "a b c",
		"c, a b c":      "a b c",
		"a c, b c, a b": "a b c",
		"a b, b a":      "a b",
	} {
		var split [][]string
		for list := range strings.SplitSeq(lists, ",") {
			split = append(split, strings.Fields(list))
		}
		if got := strings.Join(mergeOrders(split), " "); got != want {
			t.Errorf("%s: got %q, want %q", lists, got, want)
		}
	}
}

func TestNoClusterStartsAfterAFailure(t *testing.T) {
	var started string
	ok := each([]*Cluster{{Context: "a"}, {Context: "b"}, {Context: "c"}}, 1, func(c *Cluster) bool {
		started += c.Context
		return c.Context != "b"
	})
	if ok || started != "ab" {
		t.Errorf("started %q, ok %v", started, ok)
	}
}
