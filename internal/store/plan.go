package store

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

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
	Safekeeping
	Waves plan.Waves `json:"waves,omitzero"`
	// Gated is set if it was made with a gate's command, which no file holds.
	Gated  bool      `json:"gated,omitempty"`
	Reason string    `json:"reason,omitempty"`
	Plan   plan.Plan `json:"plan"`
	// Later are the stages after the one that Plan holds.
	Later []Outline `json:"later,omitempty"`
	// Clusters, in a plan for several, takes the place of all the above.
	Clusters []ClusterPlan `json:"clusters,omitempty"`
}

// ClusterPlan is one cluster's share of a plan for several.
type ClusterPlan struct {
	Context string `json:"context"`
	Plan    *Plan  `json:"plan"`
	// RequestOf, in the file, names an earlier context whose request, with its charts, this one has too.
	RequestOf string `json:"requestOf,omitempty"`
}

// PlanFor joins the plans of several clusters, and stores each request once.
func PlanFor(clusters []ClusterPlan) *Plan {
	joined := &Plan{}
	for _, c := range clusters {
		for _, earlier := range joined.Clusters {
			if earlier.RequestOf == "" && reflect.DeepEqual(earlier.Plan.Request, c.Plan.Request) {
				c.Plan, c.RequestOf = new(*c.Plan), earlier.Context
				c.Plan.Request = nil
				break
			}
		}
		joined.Clusters = append(joined.Clusters, c)
	}
	return joined
}

// Outline is what a reviewer sees of a stage before it is planned.
type Outline struct {
	Name string `json:"name"`
	// Affected are the objects that the stage may delete or change. They go by name, since some do not exist yet.
	Affected []model.Key `json:"affected,omitempty"`
	// Releases, as "namespace/name", stand for all their objects and records.
	Releases []string `json:"releases,omitempty"`
	// Revisions are those that the job itself installs and removes. They stand for all that is named after them.
	Revisions []string `json:"revisions,omitempty"`
}

// Covers reports whether the outline names an object.
func (o Outline) Covers(key model.Key) bool {
	return slices.Contains(o.Affected, key) || slices.ContainsFunc(o.Revisions, func(revision string) bool {
		return strings.Contains(key.Name+"-", "-"+revision+"-")
	})
}

// ReadPlan reads a saved plan.
func ReadPlan(ctx context.Context, from Store, name string) (*Plan, error) {
	saved, err := readSealed[Plan](ctx, from, "Plan", name, maxPlan)
	if err != nil {
		return nil, err
	}
	requests := map[string]map[string]json.RawMessage{}
	for _, c := range saved.Clusters {
		if c.Plan == nil {
			return nil, fmt.Errorf("%s: the plan is malformed: a cluster has none", name)
		} else if c.RequestOf != "" {
			c.Plan.Request = requests[c.RequestOf]
		}
		requests[c.Context] = c.Plan.Request
	}
	return saved, nil
}

// Write saves the plan. A place that refuses it is the caller's mistake.
func (p *Plan) Write(ctx context.Context, to Store, name string) error {
	data, err := seal("Plan", p, maxPlan)
	if err != nil {
		return err
	}
	return input.Bad(to.Write(ctx, name, data))
}
