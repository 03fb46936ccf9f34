package testcluster

import (
	"context"
	"math/rand/v2"
	"time"
)

// lagVariable, if set, makes the controllers stall all the time, which exposes code that counts on their being quick.
const lagVariable = "MESHCTL_TEST_LAG"

// StallControllers pauses the controller manager for a while, and returns at once.
func (c *Cluster) StallControllers(span time.Duration) {
	running := c.controllers.command.Process
	_ = running.Signal(pauseSignal)
	time.AfterFunc(span, func() { _ = running.Signal(resumeSignal) })
}

func (c *Cluster) lag(ctx context.Context) {
	const stall = 800 * time.Millisecond
	for ctx.Err() == nil {
		c.StallControllers(stall)
		time.Sleep(stall + 200*time.Millisecond + rand.N(300*time.Millisecond))
	}
}
