package lifecycle

import (
	"context"
	"io"

	"github.com/meshctl/meshctl/internal/gitops"
	"github.com/meshctl/meshctl/internal/input"
	"github.com/meshctl/meshctl/internal/ops"
	"github.com/meshctl/meshctl/internal/run"
)

// ReviewRequest asks what Flux or Argo CD would do to the cluster's meshes, given some objects.
type ReviewRequest struct {
	// Paths are files, folders, or "-" for Stdin.
	Paths []string
	Stdin io.Reader
	// Charts, unless empty, takes the place of the objects' sources. Namespace is that of those which name none.
	Charts, Namespace string
	// Prune says that the objects are complete, so that a release which they lack would be removed.
	Prune bool
}

// Review changes nothing. The report's status is Planned, or Blocked.
func (r *Runner) Review(ctx context.Context, req ReviewRequest) (*Report, error) {
	in, err := gitops.Read(req.Paths, req.Stdin)
	if err != nil {
		return r.finish("review", &run.Result{}, input.Bad(err))
	}
	review := func(one *Runner) (*Report, error) {
		result, err := ops.Review{Input: in, Source: req.Charts, Namespace: req.Namespace, Prune: req.Prune}.
			Run(ctx, one.engine)
		return one.finish("review", result, err)
	}
	if r.fleet != nil {
		return r.everywhere(ctx, "review", review)
	}
	return review(r)
}
