package helm

import (
	"context"
	"encoding/json"
	"regexp"
	"sync"
)

// clusterCall matches what lets a template see the cluster.
// In JSON, "lookup" can follow the n of an escaped line break.
var clusterCall = regexp.MustCompile(`(lookup|\bCapabilities)\b`)

// headStart is a Helm action that renders while earlier steps run, and then waits for its turn to write.
// Charts spend seconds on making RSA keys. A nil headStart stands for none.
type headStart struct {
	rendered, turn, ended chan struct{}
	begin                 func()
	cancel                context.CancelFunc
	err                   error
}

// HeadStart returns a function that begins the work of a later Apply, and writes nothing.
// It does nothing at all where earlier steps could change what the chart renders.
func (d *Deployment) HeadStart(ctx context.Context, limits Limits) (begin func()) {
	// Values can hold templates too.
	values, err := json.Marshal(d.Values)
	recordsChange := d.Existing != nil && (d.Existing.Status != "deployed" || len(d.Outdated) > 0)
	if err != nil || recordsChange || d.repeats != nil || clusterCall.Match(values) || d.Chart.mayCall(clusterCall) {
		return func() {}
	}
	h := &headStart{rendered: make(chan struct{}), turn: make(chan struct{}), ended: make(chan struct{})}
	ctx, h.cancel = context.WithCancel(ctx)
	run := func() {
		defer close(h.ended)
		h.err = d.act(ctx, limits, func() error {
			close(h.rendered)
			select {
			case <-h.turn:
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		})
	}
	h.begin, d.ahead = sync.OnceFunc(func() { go run() }), h
	return h.begin
}

func (d *Deployment) takeHeadStart() (h *headStart) {
	h, d.ahead = d.ahead, nil
	return h
}

// await returns once the action has rendered, or has failed before that.
func (h *headStart) await(ctx context.Context) error {
	if h == nil {
		return nil
	}
	h.begin()
	select {
	case <-h.rendered:
	case <-h.ended:
	case <-ctx.Done():
	}
	return ctx.Err()
}

// waiting reports, after await, whether the action is still there to be finished.
func (h *headStart) waiting() bool {
	if h == nil {
		return false
	}
	select {
	case <-h.ended:
		return false
	default:
		return true
	}
}

func (h *headStart) finish(ctx context.Context) error {
	defer context.AfterFunc(ctx, h.cancel)()
	close(h.turn)
	<-h.ended
	return h.err
}

func (h *headStart) abandon() {
	if h != nil {
		h.cancel()
	}
}
