package lifecycle

import (
	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/input"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/internal/run"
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
	// Paused means that a staged job has stopped where it was asked to, and is unfinished.
	Paused Status = "paused"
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
	Stages     []Stage        `json:"stages,omitempty"`
	Kept       []cleanup.Kept `json:"kept,omitempty"`
	Notes      []string       `json:"notes,omitempty"`
	Meshes     []MeshStatus   `json:"meshes,omitempty"`
	History    []MeshState    `json:"history,omitempty"`
	// Impact is what the plan restarts and replaces, in all the stages that the run goes through.
	Impact *model.Impact `json:"impact,omitempty"`
	// Runs are those of meshctl on the mesh, oldest first.
	Runs    []model.Run    `json:"runs,omitempty"`
	Backups []model.Backup `json:"backups,omitempty"`
	// Gates are the commands that the run asks. TakenBack is set if one has failed, and the change was taken back.
	Gates     []string `json:"gates,omitempty"`
	TakenBack bool     `json:"takenBack,omitempty"`
	// Outlook says what is due of each control plane.
	Outlook []model.Outlook `json:"outlook,omitempty"`
	// Document is an exported file, or a template's manifests.
	Document string   `json:"document,omitempty"`
	Images   []string `json:"images,omitempty"`
	Backup   string   `json:"backup,omitempty"`
	PlanFile string   `json:"planFile,omitempty"`
	// AnchorKey is where the key of a newly generated trust anchor was saved.
	AnchorKey string `json:"anchorKey,omitempty"`
	Error     string `json:"error,omitempty"`
	// Clusters holds, for a fleet, the report of each cluster in order of Context. The fleet's status is their worst.
	Clusters []*Report `json:"clusters,omitempty"`
	Context  string    `json:"context,omitempty"`
	// Environments holds, for a comparison of two files that have them, the report of each Environment.
	Environments []*Report `json:"environments,omitempty"`
	Environment  string    `json:"environment,omitempty"`
}

func newReport(command, cluster string, result *run.Result) *Report {
	var stages []Stage
	for _, stage := range result.Stages {
		if restarts := len(stage.Impact.Restarts); restarts > 0 {
			stage.Summary += "; restart " + prose.Count(restarts, "workload")
		}
		stages = append(stages, Stage{Name: stage.Name, State: stage.State, Summary: stage.Summary})
	}
	return &Report{
		Stages: stages, APIVersion: apiVersion, Command: command, Cluster: cluster, Status: Status(result.Status),
		Title: result.Title, Impact: result.Impact, Runs: result.Runs,
		Findings: append(model.Findings{}, result.Findings...), Steps: append([]plan.Step{}, result.Steps...),
		Kept: result.Kept, Notes: result.Notes, Gates: result.Gates, TakenBack: result.WasTakenBack,
		Backup: result.Backup, PlanFile: result.PlanFile, AnchorKey: result.AnchorKey, Error: result.Refusal,
	}
}

// finish turns the end of an operation into what a caller gets.
func (r *Runner) finish(command string, result *run.Result, err error) (*Report, error) {
	return finish(command, r.engine.ClusterName, result, err)
}

func finish(command, cluster string, result *run.Result, err error) (*Report, error) {
	return fail(newReport(command, cluster, result), err)
}

// fail puts an error, unless that is nil, into a report.
func fail(report *Report, err error) (*Report, error) {
	if err != nil {
		report.Status, report.Error = Failed, err.Error()
	}
	if input.IsBad(err) {
		err = &InputError{Err: err}
	}
	return report, err
}

// Failure is the report of a command that could not even start.
func Failure(command string, err error) *Report {
	return newReport(command, "", &run.Result{Status: run.Failed, Refusal: err.Error()})
}

// Answer is the report of a command that only has something to say.
func Answer(command string, notes []string) *Report {
	return newReport(command, "", &run.Result{Status: run.Succeeded, Notes: notes})
}
