package lifecycle

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/meshctl/meshctl/internal/files"
	"github.com/meshctl/meshctl/internal/mesh"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

const maxPlan = 256 * files.MiB

// origin says which cluster a file is about.
type origin struct {
	ClusterID   string    `json:"clusterID"`
	ClusterName string    `json:"clusterName"`
	Created     time.Time `json:"created"`
}

func (r *Runner) origin(d *decision) origin {
	return origin{ClusterID: d.inv.ClusterID(), ClusterName: r.options.ClusterName, Created: d.inv.Time.UTC().Truncate(time.Second)}
}

// savedPlan holds the reviewed plan and the request behind it. Applying it plans again, and goes ahead
// only if the fresh plan stays within the reviewed one; that is also how an interrupted apply resumes.
type savedPlan struct {
	origin
	Request  request       `json:"request"`
	Allow    []model.Code  `json:"allow,omitempty"`
	Profiles []mesh.Source `json:"profiles,omitempty"`
	Plan     plan.Plan     `json:"plan"`
}

func (r *Runner) savePlan(d *decision, report *Report) error {
	if r.options.PlanFile == "" {
		return nil
	}
	data, err := seal("Plan", savedPlan{origin: r.origin(d), Request: d.request, Allow: r.options.Allow, Profiles: r.sources, Plan: *d.plan}, maxPlan)
	if err == nil {
		err = badInput(files.WritePrivate(r.options.PlanFile, data))
	}
	if err == nil {
		report.PlanFile = r.options.PlanFile
	}
	return err
}

func readPlan(path string) (*savedPlan, error) { return readSealed[savedPlan]("Plan", path, maxPlan) }

// pinnedRequest names the mesh that the plan was made for, which need no longer be the only one installed.
func (saved *savedPlan) pinnedRequest() request {
	mesh, _, _ := strings.Cut(saved.Plan.Subject, " ")
	switch req := saved.Request; {
	case req.Uninstall != nil && req.Uninstall.Release == "":
		req.Uninstall.Mesh = cmp.Or(req.Uninstall.Mesh, mesh)
	case req.Deploy != nil:
		req.Deploy.Mesh = cmp.Or(req.Deploy.Mesh, mesh)
	case req.Restart != nil:
		req.Restart.Mesh = cmp.Or(req.Restart.Mesh, mesh)
	}
	return saved.Request
}

// staleness says why the saved plan cannot be applied to the cluster as it is now.
func (saved *savedPlan) staleness(d *decision) model.Findings {
	switch {
	case saved.ClusterID != d.inv.ClusterID():
		return model.Findings{plan.StaleFinding(model.NamespaceRef("kube-system"), fmt.Sprintf("The plan was made for another cluster, %s.", saved.ClusterName))}
	case saved.Plan.Blocked():
		return append(saved.Plan.Findings, plan.StaleFinding(model.Ref{}, "The plan was blocked when it was made, and cannot be applied."))
	}
	return plan.Stale(&saved.Plan, d.plan)
}
