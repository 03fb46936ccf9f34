package fleet

import (
	"sync"

	"github.com/meshctl/meshctl/internal/jobs/rotate"
	"github.com/meshctl/meshctl/internal/ops"
	"github.com/meshctl/meshctl/internal/run"
)

// rotations is what the copies of a rotation on several clusters must agree on.
type rotations struct {
	rotate.Fleet
	mu    sync.Mutex
	files ops.GivenFiles
}

// join makes an operation one of them, if it is a rotation. All must then be planned once, and the fleet settled,
// before a plan counts.
func (r *rotations) join(op run.Operation) *ops.Rotate {
	rotation, rotates := op.(*ops.Rotate)
	if rotates {
		r.mu.Lock()
		defer r.mu.Unlock()
		if rotation.Files.WereRead {
			r.files = rotation.Files
		}
		rotation.Fleet, rotation.Files = &r.Fleet, r.files
	}
	return rotation
}
