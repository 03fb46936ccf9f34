package cluster

import (
	"context"
	"math"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// Poll asks done at once, and then after pauses that double from first to longest. It reports false if ctx ended first.
func Poll(ctx context.Context, first, longest time.Duration, done func() bool) bool {
	pauses := wait.Backoff{Duration: first, Factor: 2, Cap: longest, Steps: math.MaxInt}.DelayFunc()
	return pauses.Until(ctx, true, true, func(context.Context) (bool, error) { return done(), nil }) == nil
}
