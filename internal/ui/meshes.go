package ui

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/lifecycle"
)

func (s *Screen) showMeshes(meshes []lifecycle.MeshStatus) {
	for _, m := range meshes {
		s.blank()
		if m.Installed {
			s.line("", s.bold, fmt.Sprintf("%s %s, with %s",
				m.Name, m.Version, prose.Count(m.MeshedPods, "meshed pod")))
		} else {
			s.line("", s.bold, fmt.Sprintf("%s is gone, but has left remnants and %s",
				m.Name, prose.Count(m.MeshedPods, "meshed pod")))
			continue
		}
		rows := [][]string{{"COMPONENT", "NAMESPACE", "RELEASE", "VERSION", "STATE", "READY"}}
		for _, c := range m.Components {
			ready := map[bool]string{true: "yes", false: "no"}[c.Ready]
			rows = append(rows, []string{c.Name, c.Namespace, c.Release, c.Version, c.State, ready})
		}
		s.showTable(rows)
		for _, c := range m.Identity {
			s.line("  ", s.plain, fmt.Sprintf("The %s in %s ends on %s.", c.Role, c.Object, day(c.NotAfter)))
		}
		for _, revision := range slices.Sorted(maps.Keys(m.Revisions)) {
			namespaces := m.Revisions[revision]
			s.line("  ", s.plain, fmt.Sprintf("Revision %s has pods in %s.", revision,
				prose.Some(namespaces, s.limit(10, len(namespaces)))))
		}
	}
}

// showTable wraps the last column if the window is too narrow, and leaves room for that.
func (s *Screen) showTable(rows [][]string) {
	var table strings.Builder
	columns := tabwriter.NewWriter(&table, 0, 0, 2, ' ', 0)
	last := len(rows[0]) - 1
	for _, cells := range rows {
		for i, cell := range cells {
			cells[i] = cmp.Or(Harmless(cell), "-")
		}
		_, _ = fmt.Fprintln(columns, strings.Join(cells[:last], "\t")+"\t")
	}
	_ = columns.Flush()
	starts := strings.Split(table.String(), "\n")
	indent := "  "
	if width := s.width(); width > 0 && len(indent+starts[0]+rows[0][last]) > width {
		indent = ""
	}
	for i, cells := range rows {
		s.line(indent+starts[i], s.plain, cells[last])
	}
}
