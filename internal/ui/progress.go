package ui

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/charmbracelet/x/ansi"

	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/internal/steps"
	"github.com/meshctl/meshctl/lifecycle"
	"github.com/meshctl/meshctl/plan"
)

const (
	redrawEvery = 100 * time.Millisecond
	liveLines   = 8
	// remindEvery spaces the plain lines that say what a long wait is still waiting for. Later ones come more seldom.
	remindEvery = 5 * time.Second
)

// progress shows running steps, redrawn in place on a terminal. What lasts is a line for each wave and component or,
// if verbose, for each change of state.
type progress struct {
	mu sync.Mutex
	*page
	live    bool
	verbose bool
	running []*runningStep
	done    int
	total   int
	drawn   int
	// began holds when each wave and component did, and rollout is the latest news of the waves.
	began   map[string]time.Time
	rollout rollout
	quit    chan struct{}
	// announced is set while the cursor stands behind an announcement.
	announced bool
}

type runningStep struct {
	lifecycle.Event
	since    time.Time
	reminded time.Time
	told     string
}

func newProgress(f *os.File, verbose bool) *progress {
	return &progress{page: newPage(f), live: capable(f), verbose: verbose, began: map[string]time.Time{}}
}

func (p *progress) expect(steps []plan.Step) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.done = 0
	p.total = len(slices.DeleteFunc(slices.Clone(steps), func(s plan.Step) bool { return s.When == plan.OnFailure }))
}

func (p *progress) update(event lifecycle.Event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.quit == nil {
		p.quit = make(chan struct{})
		go p.tick(p.quit)
	}
	if event.Context != "" {
		event.Step.Component = event.Context + ": " + event.Step.Component
	}
	step, group := event.Step, groupOf(event)
	if p.began[group].IsZero() {
		p.began[group] = time.Now()
	}
	p.rollout.note(event)
	label := step.Component + ": " + steps.Describe(step)
	i := slices.IndexFunc(p.running, func(r *runningStep) bool {
		return r.Step.ID == step.ID && r.Context == event.Context
	})
	switch {
	case step.State == plan.Running && i >= 0:
		p.running[i].Event = event
	case step.State == plan.Running:
		p.running = append(p.running, &runningStep{Event: event, since: time.Now(), reminded: time.Now()})
		if !p.live && p.verbose && !quick(step) {
			p.verbatim("", p.plain, "started  "+label)
		}
	case i >= 0:
		took := time.Since(p.running[i].since)
		p.running = slices.Delete(p.running, i, i+1)
		p.done++
		if p.verbose || step.State == plan.Failed {
			p.finished(step, label, took)
		} else if ends := endOfGroup(event); ends != "" {
			step.Action, step.State = plan.Gate, plan.Done
			p.finished(step, ends, time.Since(p.began[group]))
			delete(p.began, group)
		}
	}
}

// quick reports whether a step is a single write, whose start and end are one event to a person.
func quick(step plan.Step) bool { return step.Writes() && !steps.WordingOf(step.Action).Slow }

func (p *progress) finished(step plan.Step, label string, took time.Duration) {
	if !quick(step) {
		label += fmt.Sprintf(" (%.1f s)", took.Seconds())
	}
	if !p.live {
		p.verbatim("", p.plain, fmt.Sprintf("%-8s %s",
			strings.Replace(string(step.State), string(plan.Pending), "stopped", 1), label))
		return
	}
	switch step.State {
	case plan.Failed:
		p.erase()
		p.line("✗ ", p.bad, label)
	case plan.Done:
		p.erase()
		p.line("✓ ", p.plain, label)
	}
}

func (p *progress) tick(quit chan struct{}) {
	ticker := time.NewTicker(redrawEvery)
	defer ticker.Stop()
	for frame := 0; ; frame++ {
		select {
		case <-quit:
			return
		case <-ticker.C:
		}
		p.mu.Lock()
		if p.quit == quit && p.live {
			p.draw(frame)
		} else if p.quit == quit {
			p.remind()
		}
		p.mu.Unlock()
	}
}

func (p *progress) remind() {
	for _, r := range p.running {
		if text := prose.Some(r.Pending, 3); text != r.told && text != "" &&
			time.Since(r.reminded) >= max(remindEvery, r.reminded.Sub(r.since)) {
			r.reminded, r.told = time.Now(), text
			p.verbatim("", p.plain, fmt.Sprintf("waiting  %s: %s (%s)",
				r.Step.Component, text, prose.Age(time.Since(r.since))))
		}
	}
}

func (p *progress) draw(frame int) {
	spinner := []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")
	var lines []string
	for _, r := range p.running[:min(len(p.running), liveLines)] {
		text := steps.Describe(r.Step)
		if len(r.Pending) > 0 {
			text = "waiting for " + prose.Some(r.Pending, 2)
		}
		// What is awaited matters more than its component's name.
		if whole := r.Step.Component + ": " + text; len(r.Pending) == 0 || len(whole) < p.width()-8 {
			text = whole
		} else if r.Context != "" {
			text = r.Context + ": " + text
		}
		lines = append(lines,
			Harmless(fmt.Sprintf("%c %4s  %s", spinner[frame%len(spinner)], prose.Age(time.Since(r.since)), text)))
	}
	// The later stages of a job bring steps that its first plan could not count.
	if bar := p.rollout.bar(time.Now()); bar != "" {
		lines = append(lines, bar)
	} else if p.done < p.total {
		lines = append(lines, p.dim.Render(fmt.Sprintf("  %d of %d actions done", p.done, p.total)))
	}
	p.erase()
	for _, line := range lines {
		// A line that wrapped would throw off the next erase.
		p.write(ansi.Truncate(line, max(p.width()-1, 10), "…") + "\n")
	}
	p.drawn = len(lines)
}

// announce writes a line that the next output replaces. It is never redrawn, so a login prompt can follow it.
func (p *progress) announce(text string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.announced = p.live; p.live {
		p.write(p.dim.Render(text) + " ")
	}
}

func (p *progress) erase() {
	if p.announced {
		p.write("\r" + ansi.EraseLineRight)
		p.announced = false
	}
	if p.drawn > 0 {
		p.write(ansi.CursorUp(p.drawn) + "\r" + ansi.EraseScreenBelow)
		p.drawn = 0
	}
}

// say writes a line of its own, which the next redrawing leaves in place.
func (p *progress) say(text string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.drawn == 0 {
		// The cursor may stand after a prompt, or after the terminal's "^C".
		p.blank()
	}
	p.erase()
	p.verbatim("", p.plain, text)
}

// stop clears the live lines. The next event starts them again.
func (p *progress) stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.erase()
	if p.quit != nil {
		close(p.quit)
		p.quit = nil
	}
}
