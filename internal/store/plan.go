package store

import (
	"context"
	"encoding/json"

	"github.com/meshctl/meshctl/internal/files"
	"github.com/meshctl/meshctl/internal/input"
	"github.com/meshctl/meshctl/internal/mesh"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

const maxPlan = 256 * files.MiB

// Plan holds a reviewed plan and the request behind it. Applying it plans again, and goes ahead only if the
// fresh plan stays within the reviewed one; that is also how an interrupted apply resumes.
type Plan struct {
	Origin
	// Request has one entry: the kind of operation, and what that stored of itself.
	Request  map[string]json.RawMessage `json:"request"`
	Allow    []model.Code               `json:"allow,omitempty"`
	Profiles []mesh.Source              `json:"profiles,omitempty"`
	Plan     plan.Plan                  `json:"plan"`
	// Later are the stages after the one that Plan holds.
	Later []Outline `json:"later,omitempty"`
}

// Outline is what a reviewer sees of a stage before it is planned.
type Outline struct {
	Name string `json:"name"`
	// Affected are the objects that the stage may delete or change. They go by name, since some do not exist yet.
	Affected []model.Key `json:"affected,omitempty"`
	// Releases, as "namespace/name", stand for all their objects and records.
	Releases []string `json:"releases,omitempty"`
}

// ReadPlan reads a saved plan.
func ReadPlan(ctx context.Context, from Store, name string) (*Plan, error) {
	return readSealed[Plan](ctx, from, "Plan", name, maxPlan)
}

// Write saves the plan. A place that refuses it is the caller's mistake.
func (p *Plan) Write(ctx context.Context, to Store, name string) error {
	data, err := seal("Plan", p, maxPlan)
	if err != nil {
		return err
	}
	return input.Bad(to.Write(ctx, name, data))
}
