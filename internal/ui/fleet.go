package ui

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/lifecycle"
	"github.com/meshctl/meshctl/model"
)

// combined returns a report with the findings, steps and stages of all its clusters.
func combined(report *lifecycle.Report) *lifecycle.Report {
	all := *report
	for _, one := range report.Clusters {
		all.Findings = slices.Concat(all.Findings, one.Findings)
		all.Steps = slices.Concat(all.Steps, one.Steps)
		all.Stages = slices.Concat(all.Stages, one.Stages)
	}
	return &all
}

// byEnvironment returns a report whose environments, if it has any, are shown as a fleet's clusters are.
func byEnvironment(report *lifecycle.Report) *lifecycle.Report {
	shown := *report
	for _, one := range report.Environments {
		row := *one
		row.Context, shown.Clusters = one.Environment, append(shown.Clusters, &row)
	}
	return &shown
}

// capture returns what show would have written.
func (s *Screen) capture(show func()) string {
	var text strings.Builder
	out := s.out
	s.out = &text
	show()
	s.out = out
	return text.String()
}

// showByCluster calls show for each cluster, and prints the text once for all that have the same.
func (s *Screen) showByCluster(clusters []*lifecycle.Report, show func(*lifecycle.Report)) {
	texts := map[string]string{}
	for _, one := range clusters {
		texts[one.Context] = strings.TrimLeft(s.capture(func() { show(one) }), "\n")
	}
	for _, group := range groupBy(clusters, func(one *lifecycle.Report) string { return texts[one.Context] }) {
		var names []string
		for _, one := range group {
			names = append(names, one.Context)
		}
		if text := texts[names[0]]; text != "" {
			s.blank()
			s.line("── ", s.bold, strings.Join(names, ", "))
			s.write(text)
		}
	}
}

// showClusters ends with the table, which so stands next to the question or the verdict.
func (s *Screen) showClusters(report *lifecycle.Report) {
	if s.clusters == nil {
		s.clusters = map[string]*Screen{}
	}
	s.showByCluster(report.Clusters, func(one *lifecycle.Report) {
		if s.clusters[one.Context] == nil {
			s.clusters[one.Context] = &Screen{Settings: s.Settings, page: s.page}
		}
		own := s.clusters[one.Context]
		own.showNews(one)
		// The table says that a cluster has no mesh.
		if one.Command != "status" || len(one.Meshes) > 0 {
			own.showNotes(one)
		}
		if one.Status == lifecycle.Failed {
			own.showUnfinished(one)
		}
		own.showFiles(one)
	})
	s.showFleetTable(report)
}

func (s *Screen) showFleetTable(report *lifecycle.Report) {
	// The outlook has a row for each cluster that has a mesh.
	if !slices.ContainsFunc(report.Clusters, func(one *lifecycle.Report) bool { return len(one.Outlook) == 0 }) {
		return
	}
	rows := [][]string{{"CONTEXT", "STATUS", "SUMMARY"}}
	if len(report.Environments) > 0 {
		rows[0][0] = "ENVIRONMENT"
	}
	for _, one := range report.Clusters {
		status := string(one.Status)
		if one.Environment != "" {
			status = map[lifecycle.Status]string{lifecycle.Succeeded: "same", lifecycle.Failed: "differs"}[one.Status]
		}
		rows = append(rows, []string{one.Context, status, summariseCluster(one)})
	}
	s.blank()
	s.showTable(rows)
}

func summariseCluster(report *lifecycle.Report) string {
	var parts []string
	if report.Error != "" && report.Environment == "" {
		parts = append(parts, report.Error)
	}
	for _, m := range report.Meshes {
		parts = append(parts, summariseMesh(m))
	}
	switch steps := prose.Count(len(report.Steps), "step"); {
	case len(report.Steps) == 0:
	case report.Command == "review" || report.Environment != "":
		parts = append(parts, prose.Count(len(report.Steps), "change"))
	case report.Status == lifecycle.Succeeded:
		parts = append(parts, "done")
	case countDone(report.Steps) > 0:
		parts = append(parts, fmt.Sprintf("%d of %s done", countDone(report.Steps), steps))
	default:
		parts = append(parts, steps+" to do")
	}
	for _, group := range groupBy(report.Findings, func(f model.Finding) model.Severity { return f.Severity }) {
		if group[0].Severity != model.Info {
			parts = append(parts, prose.Count(len(group), string(group[0].Severity)))
		}
	}
	return cmp.Or(strings.Join(parts, "; "), quietSummaries[report.Command], "nothing to do")
}

var quietSummaries = map[string]string{
	"status": "no mesh", "check": "no errors", "diff": "no differences", "history": "listed above",
	"export": "exported", "outdated": "nothing is due",
}

func summariseMesh(m lifecycle.MeshStatus) string {
	state := m.Version + ", ready"
	if !m.Installed {
		state = "remnants"
	} else if !m.Ready {
		state = m.Version + ", NOT ready"
	}
	return fmt.Sprintf("%s %s, %s", m.Name, state, prose.Count(m.MeshedPods, "meshed pod"))
}
