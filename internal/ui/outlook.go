package ui

import (
	"time"

	"github.com/meshctl/meshctl/lifecycle"
)

// showOutlook draws one table for a cluster or a fleet, and another of its certificates.
func (s *Screen) showOutlook(report *lifecycle.Report) {
	versions := [][]string{{"CONTEXT", "MESH", "RUNNING", "NEWEST PATCH", "NEWEST MINOR", "KUBERNETES", "SUPPORT ENDS"}}
	certificates := [][]string{{"CONTEXT", "MESH", "CERTIFICATE", "ENDS", "IN"}}
	for _, one := range append([]*lifecycle.Report{report}, report.Clusters...) {
		for _, o := range one.Outlook {
			running := o.Version
			if o.Chart != "" {
				running += " (chart " + o.Chart + ")"
			}
			versions = append(versions, []string{
				one.Context, o.Mesh, running, o.NewestPatch, o.NewestMinor, o.Kubernetes, o.SupportEnds,
			})
			for _, c := range o.Certificates {
				certificates = append(certificates,
					[]string{one.Context, o.Mesh, c.Role, day(c.NotAfter), c.Object.String()})
			}
		}
	}
	for _, rows := range [][][]string{versions, certificates} {
		for i := range rows {
			if len(report.Clusters) == 0 {
				rows[i] = rows[i][1:]
			}
		}
		if len(rows) > 1 {
			s.blank()
			s.showTable(rows)
		}
	}
}

func day(t time.Time) string { return t.Format(time.DateOnly) }
