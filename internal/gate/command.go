// Package gate asks whether a rollout may go on: of the operator's commands, and of the workloads themselves.
package gate

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/meshctl/meshctl/internal/rules/secrecy"
	"github.com/meshctl/meshctl/model"
)

// Moment is what a gate is asked about.
type Moment struct {
	Context, Mesh, Stage string
	// When is "before", "wave" or "stage". Wave is 0 but after one.
	When       string
	Wave       int
	Namespaces []string
}

func (m Moment) String() string {
	switch m.When {
	case "before":
		return "before the first write"
	case "wave":
		return fmt.Sprint("after wave ", m.Wave)
	}
	return "after stage " + m.Stage
}

func (m Moment) environment() []string {
	return []string{
		"MESHCTL_CONTEXT=" + m.Context, "MESHCTL_MESH=" + m.Mesh, "MESHCTL_STAGE=" + m.Stage, "MESHCTL_WHEN=" + m.When,
		"MESHCTL_WAVE=" + strconv.Itoa(m.Wave), "MESHCTL_NAMESPACES=" + strings.Join(m.Namespaces, " "),
	}
}

// Failure is a gate's no.
type Failure struct {
	Moment Moment
	Object model.Ref
	Cause  string
	// Output holds the last lines of a command.
	Output []string
}

func (f *Failure) Error() string { return fmt.Sprintf("a gate failed %s: %s", f.Moment, f.Cause) }

// LastLines leads, in a message, to the output that its finding also has line by line.
const LastLines = " Its last lines: "

// Finding returns it for a report.
func (f *Failure) Finding() model.Finding {
	finding := model.Finding{
		Code: model.GateFailed, Severity: model.Error, Object: f.Object, Output: f.Output,
		Message: fmt.Sprintf("A gate failed %s: %s.", f.Moment, f.Cause),
	}
	if len(f.Moment.Namespaces) > 0 && f.Moment.When == "wave" {
		finding.Message += " The wave was in " + strings.Join(f.Moment.Namespaces, ", ") + "."
	}
	if len(f.Output) > 0 {
		finding.Message += LastLines + strings.Join(f.Output, " | ")
	}
	return finding
}

// The most of a command's output that is kept.
const (
	keptBytes = 8 << 10
	keptLines = 10
)

// tail keeps the end of what is written to it.
type tail struct{ text []byte }

func (t *tail) Write(p []byte) (int, error) {
	t.text = append(t.text, p...)
	t.text = t.text[max(0, len(t.text)-keptBytes):]
	return len(p), nil
}

func (t *tail) lines() []string {
	text := new(secrecy.Judge).HideInLog(strings.ToValidUTF8(string(t.text), "?"))
	lines := strings.FieldsFunc(text, func(r rune) bool { return r == '\n' || r == '\r' })
	lines = lines[max(0, len(lines)-keptLines):]
	for i, line := range lines {
		lines[i] = fmt.Sprintf("%.300s", line)
	}
	return lines
}

// Ask runs a command through the shell. Whatever that has started ends with it.
func Ask(ctx context.Context, command string, at Moment, deadline time.Duration) error {
	limited, cancel := context.WithTimeout(ctx, deadline)
	defer cancel()
	var output tail
	shell := inShell(limited, command)
	shell.Env, shell.Stdout, shell.Stderr = append(os.Environ(), at.environment()...), &output, &output
	// A child in the background holds the output open.
	shell.Cancel, shell.WaitDelay = func() error { return endAll(shell) }, 200*time.Millisecond
	err := shell.Run()
	if shell.Process != nil {
		_ = endAll(shell)
	}
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		return nil
	case limited.Err() != nil:
		err = fmt.Errorf("no answer within %s", deadline)
	}
	return &Failure{Moment: at, Cause: fmt.Sprintf("%s (%v)", Shown(command), err), Output: output.lines()}
}

// Shown returns a command for a report, without what looks like a secret.
func Shown(command string) string { return new(secrecy.Judge).HideInLog(command) }
