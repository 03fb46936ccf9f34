package store

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

func TestContentPastTheLimitsIsNeitherReadNorWritten(t *testing.T) {
	deep := func(levels int) string { return strings.Repeat("[", levels) + strings.Repeat("]", levels) }
	list := func(item string, n int) string { return "[" + strings.Repeat(item+",", n-1) + item + "]" }
	for _, c := range []struct{ kind, content, want string }{
		{"Plan", deep(200), "<nil>"},
		{"Plan", deep(201), "200 levels"},
		{"Plan", list(list("0", 700_000), 3), "2,000,000 items"},
		{"Backup", deep(201), "<nil>"},
		{"Backup", list("{}", 1_000_001), "1,000,000 items"},
	} {
		_, writeErr := seal(c.kind, json.RawMessage(c.content), maxPlan)
		_, readErr := unseal[json.RawMessage](c.kind, fmt.Appendf(nil,
			`{"apiVersion": "meshctl/v1", "kind": %q, "formatVersion": 1, "sha256": "%x", "content": %s}`,
			c.kind, sha256.Sum256([]byte(c.content)), c.content))
		if !strings.Contains(fmt.Sprint(writeErr), c.want) || !strings.Contains(fmt.Sprint(readErr), c.want) {
			t.Errorf("%s: %v and %v, want %s", c.kind, writeErr, readErr, c.want)
		}
	}
}
