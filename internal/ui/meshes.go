package ui

import (
	"fmt"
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
		var table strings.Builder
		columns := tabwriter.NewWriter(&table, 0, 0, 2, ' ', 0)
		_, _ = fmt.Fprintln(columns, "COMPONENT\tNAMESPACE\tRELEASE\tVERSION\tSTATE\tREADY")
		for _, c := range m.Components {
			cells := []string{
				c.Name, c.Namespace, c.Release, c.Version, c.State, map[bool]string{true: "yes", false: "no"}[c.Ready],
			}
			for i, cell := range cells {
				cells[i] = Harmless(cell)
				if cell == "" {
					cells[i] = "-"
				}
			}
			_, _ = fmt.Fprintln(columns, strings.Join(cells, "\t"))
		}
		_ = columns.Flush()
		for line := range strings.Lines(table.String()) {
			s.verbatim("  ", s.plain, strings.TrimSuffix(line, "\n"))
		}
	}
}
