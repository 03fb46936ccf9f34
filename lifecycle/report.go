package lifecycle

import (
	"slices"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

const apiVersion = "meshctl/v1"

// Status says how an operation ended.
type Status string

// The ends of an operation. Planned and Blocked mean that nothing was changed.
const (
	Planned   Status = "planned"
	Blocked   Status = "blocked"
	Succeeded Status = "succeeded"
	Failed    Status = "failed"
)

// Report is the outcome of an operation. docs/report.schema.json describes its JSON form.
type Report struct {
	APIVersion string         `json:"apiVersion"`
	Command    string         `json:"command"`
	Status     Status         `json:"status"`
	Title      string         `json:"title,omitempty"`
	Cluster    string         `json:"cluster,omitempty"`
	Findings   model.Findings `json:"findings"`
	Steps      []plan.Step    `json:"steps"`
	Kept       []cleanup.Kept `json:"kept,omitempty"`
	Notes      []string       `json:"notes,omitempty"`
	Meshes     []MeshStatus   `json:"meshes,omitempty"`
	Backup     string         `json:"backup,omitempty"`
	PlanFile   string         `json:"planFile,omitempty"`
	// AnchorKey is where the key of a newly generated trust anchor was saved.
	AnchorKey string `json:"anchorKey,omitempty"`
	Error     string `json:"error,omitempty"`
}

// Failure is the report of a command that could not even start.
func Failure(command string, err error) *Report {
	report, _ := (&Runner{}).newReport(command).fail(err)
	return report
}

func (r *Runner) newReport(command string) *Report {
	return &Report{APIVersion: apiVersion, Command: command, Cluster: r.options.ClusterName, Findings: model.Findings{}, Steps: []plan.Step{}}
}

func (report *Report) fail(err error) (*Report, error) {
	report.Status, report.Error = Failed, err.Error()
	return report, err
}

func (report *Report) refuse(findings ...model.Finding) (*Report, error) {
	report.Status = Blocked
	report.add(findings)
	return report, nil
}

// add merges findings, the later word on a thing replacing an identical earlier one.
func (report *Report) add(findings model.Findings) {
	known := map[string]int{}
	identity := func(f model.Finding) string { return string(f.Code) + f.Object.String() + f.Message }
	for i, f := range report.Findings {
		known[identity(f)] = i
	}
	for _, f := range findings {
		if i, repeated := known[identity(f)]; repeated {
			report.Findings[i] = f
		} else {
			known[identity(f)], report.Findings = len(report.Findings), append(report.Findings, f)
		}
	}
	report.Findings.Sort()
}

func (report *Report) show(p *plan.Plan) {
	report.Title, report.Kept, report.Notes = p.Title, p.Kept, slices.Clone(p.Notes)
	report.Findings, report.Steps = model.Findings{}, append([]plan.Step{}, p.Steps...)
	report.add(p.Findings)
}

// Answer is the report of a command that only has something to say.
func Answer(command string, notes []string) *Report {
	report := (&Runner{}).newReport(command)
	report.Status, report.Notes = Succeeded, notes
	return report
}
