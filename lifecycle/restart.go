package lifecycle

import (
	"context"

	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/plan"
)

// Restart rolls the workloads whose proxy is missing or outdated.
func (r *Runner) Restart(ctx context.Context, req plan.RestartRequest) (*Report, error) {
	return r.change(ctx, request{Restart: &req}, nil)
}

func (r *Runner) decideRestart(ctx context.Context, d *decision, setting plan.Setting) error {
	req := *d.request.Restart
	v, m, err := r.findMesh(ctx, cluster.Look{Types: cluster.DetailedTypes}, req.Mesh, noRelease)
	if err == nil {
		err = namespaceExists(v.inv, req.Namespace)
	}
	if err != nil {
		return err
	}
	if m != nil {
		r.gatherEvidence(ctx, v.inv, m, m.Injectors(v.inv), req.Namespace)
	}
	d.view, d.plan = v, plan.Restart(v.inv, m, req, setting)
	if r.rehearse(ctx, d) {
		d.plan = plan.Restart(v.inv, m, req, setting)
	}
	return nil
}
