package testcluster

import (
	"fmt"
	"os"
	"os/exec"
	"time"
)

const startupLimit = 3 * time.Minute

// process is a control-plane program.
type process struct {
	command *exec.Cmd
	log     string
	exited  chan struct{}
}

func (c *Cluster) spawn(name string, args ...string) (*process, error) {
	path, err := Tool(name)
	if err != nil {
		return nil, err
	}
	p := &process{command: exec.Command(path, args...), log: c.path(name + ".log"), exited: make(chan struct{})}
	log, err := os.Create(p.log)
	if err != nil {
		return nil, err
	}
	defer log.Close() //nolint:errcheck // The child has its own copy.
	p.command.Dir, p.command.Stdout, p.command.Stderr = c.Dir, log, log
	// Most of a start's processor time would otherwise go to garbage collection.
	p.command.Env = append([]string{"GOGC=400", "GOMEMLIMIT=6GiB"}, c.environment...)
	p.command.SysProcAttr = endWithParent()
	if err := p.command.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = p.command.Wait()
		close(p.exited)
	}()
	return p, nil
}

// await polls until ready succeeds, and quotes the program's log if it dies first.
func (p *process) await(ready func() error) error {
	deadline := time.After(startupLimit)
	for {
		err := ready()
		if err == nil {
			return nil
		}
		select {
		case <-time.After(100 * time.Millisecond):
			continue
		case <-p.exited:
		case <-deadline:
			p.kill()
		}
		log, _ := os.ReadFile(p.log)
		return fmt.Errorf("%s did not start: %w\n%s", p.command.Path, err, log[max(0, len(log)-2000):])
	}
}

func (p *process) kill() {
	if p != nil {
		_ = p.command.Process.Kill()
		<-p.exited
	}
}

func (p *process) alive() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}
