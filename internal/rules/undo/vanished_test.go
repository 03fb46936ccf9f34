package undo

import (
	"slices"
	"testing"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/testing/recorded"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/plan"
)

func TestVanished(t *testing.T) {
	was := sketch.Snapshot(t, "linkerd")
	mine, namespace := recorded.Named(t, was, "Secret linkerd/mine"), was.Namespace("linkerd")
	saved := []plan.Saved{{Object: mine}, {Object: namespace}}
	now := cleanup.NewInventory(sketch.Snapshot(t, "linkerd", sketch.Without("Secret linkerd/mine")))
	for deleted, want := range map[string][]string{"": {mine.UID}, mine.UID: nil, namespace.UID: nil} {
		if got := Vanished(saved, map[string]bool{deleted: true}, now); !slices.Equal(got, want) {
			t.Errorf("after deleting %q: %v", deleted, got)
		}
	}
}
