package lifecycle

import (
	"cmp"
	"context"
	"time"

	"github.com/meshctl/meshctl/internal/ops"
)

// OutdatedRequest asks what is due of the installed meshes, or of one.
type OutdatedRequest struct {
	Mesh string
	// Charts, unless empty, is the source of the versions on offer in place of the vendor's repository.
	Charts string
	// Within is how far to look ahead. It defaults to 30 days.
	Within time.Duration
	// KubernetesVersion, unless empty, is one that the meshes must support.
	KubernetesVersion string
}

// Outdated changes nothing. If something is due, the report's status is Failed and no error is returned.
func (r *Runner) Outdated(ctx context.Context, req OutdatedRequest) (*Report, error) {
	if r.fleet != nil {
		return r.everywhere(ctx, "outdated", func(one *Runner) (*Report, error) { return one.Outdated(ctx, req) })
	}
	outlook, result, err := ops.Outdated{
		Mesh: req.Mesh, Source: req.Charts, Kubernetes: req.KubernetesVersion,
		Within: cmp.Or(req.Within, 30*24*time.Hour),
	}.Run(ctx, r.engine)
	report, err := r.finish("outdated", result, err)
	report.Outlook = outlook
	return report, err
}
