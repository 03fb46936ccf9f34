package ui

import (
	"cmp"
	"path"
	"strconv"
	"strings"

	"github.com/meshctl/meshctl/lifecycle"
)

const minute = "2006-01-02 15:04"

// showRecords draws a table for each of a mesh's states, the runs on it, and backups.
func (s *Screen) showRecords(report *lifecycle.Report) {
	states := [][]string{{"STATE", "TIME (UTC)", "VERSION", "STATUS", "CHANGE"}}
	for _, state := range report.History {
		states = append(states, []string{
			strconv.Itoa(state.Number), state.Time.Format(minute), state.Version, state.Status, state.Description,
		})
	}
	runs := [][]string{{"RUN AT (UTC)", "BY", "OUTCOME", "BACKUP", "OPERATION"}}
	for _, run := range report.Runs {
		runs = append(runs, []string{
			run.Time.Format(minute), run.User, run.Outcome, strings.TrimSuffix(path.Base(run.Backup), "."),
			strings.TrimSuffix(run.Title+": "+run.Reason, ": "),
		})
	}
	backups := [][]string{{"TIME (UTC)", "CLUSTER", "MESH", "OPERATION", "BACKUP"}}
	for _, backup := range report.Backups {
		backups = append(backups, []string{
			backup.Time.Format(minute), cmp.Or(backup.Cluster, "(unread)"), backup.Mesh, backup.Command, backup.Path,
		})
	}
	for _, rows := range [][][]string{states, runs, backups} {
		if len(rows) > 1 {
			s.blank()
			s.showTable(rows)
		}
	}
}
