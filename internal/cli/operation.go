package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	prometheus "github.com/prometheus/common/model"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/meshctl/meshctl/internal/ui"
	"github.com/meshctl/meshctl/lifecycle"
)

// call is an operation whose arguments have been checked.
type call func(context.Context, *lifecycle.Runner) (*lifecycle.Report, error)

// operation wraps what every command on a cluster has in common.
func operation(prepare func(*session) (call, error)) func(*session) error {
	return func(s *session) error {
		act, err := prepare(s)
		if err != nil {
			return err
		}
		return s.onScreen(func(ctx context.Context, screen *ui.Screen, options lifecycle.Options) error {
			runner, err := s.runner(ctx, options)
			if err != nil {
				return err
			}
			defer screen.Looking()()
			report, err := act(ctx, runner)
			return s.finish(screen, report, err)
		})
	}
}

// offline is operation for a command that needs no cluster.
func (s *session) offline(act func(context.Context, lifecycle.Options) (*lifecycle.Report, error)) error {
	return s.onScreen(func(ctx context.Context, screen *ui.Screen, options lifecycle.Options) error {
		report, err := act(ctx, options)
		return s.finish(screen, report, err)
	})
}

// onScreen runs something whose progress and questions go to the terminal, and that a signal stops.
func (s *session) onScreen(run func(context.Context, *ui.Screen, lifecycle.Options) error) error {
	options, err := s.options()
	if err != nil {
		return err
	}
	screen := s.screen()
	ctx, stop := onInterrupt(screen.Stopping)
	defer stop()
	options.OnEvent = screen.Progress
	options.Confirm = func(report *lifecycle.Report) bool { return screen.Confirm(ctx, s.aimed(report), s.Bool("yes")) }
	return run(ctx, screen, options)
}

func (s *session) screen() *ui.Screen {
	return ui.NewScreen(ui.Settings{
		JSON: s.in.wants("json"), Markdown: s.in.wants("markdown"), Verbose: s.Bool("verbose"), Manual: s.manual,
		Document: slices.Contains([]string{"export", "template", "images"}, s.in.command.name),
		Command:  func(flags []string) string { return s.in.with(s.name, flags) },
	})
}

// finish shows how an operation ended, and sets the exit code.
func (s *session) finish(screen *ui.Screen, report *lifecycle.Report, err error) error {
	if errors.As(err, new(*lifecycle.InputError)) {
		return errors.New(s.target("").aim(err.Error()))
	}
	s.exit = exitCode(report, err)
	if screen.Finish(s.aimed(report)) != nil && s.exit == exitOK {
		s.exit = exitFailed
	}
	return nil
}

// onInterrupt cancels the context at the first signal, and exits at the second.
func onInterrupt(announce func()) (context.Context, func()) {
	ctx, cancel := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-signals
		// A blocked terminal must hold up neither signal.
		go announce()
		cancel()
		<-signals
		os.Exit(exitFailed)
	}()
	return ctx, cancel
}

func exitCode(report *lifecycle.Report, err error) int {
	switch {
	case err != nil:
		return exitFailed
	case report.Status == lifecycle.Blocked:
		return exitRefused
	case report.Status == lifecycle.Failed:
		return exitUnhealthy
	}
	return exitOK
}

func (s *session) options() (lifecycle.Options, error) {
	options := lifecycle.Options{
		ProfileFiles: s.StringSlice("profile"), PlanOnly: s.Bool("plan"),
		BackupDir: s.String("backup-dir"), LockNamespace: s.String("lock-namespace"),
		HelmDriver: os.Getenv("HELM_DRIVER"),
		EncryptTo:  s.StringSlice("encrypt-to"), DecryptWith: s.String("decrypt-with"),
		NoEncrypt: s.Bool("no-encrypt"), Reason: s.String("reason"),
	}
	if s.in.command.changes {
		options.PlanFile = s.String("out")
	}
	var err error
	if options.Timeout, err = s.duration("timeout"); err != nil {
		return options, err
	} else if err := s.addGates(&options); err != nil {
		return options, err
	}
	if text := os.Getenv("HELM_MAX_HISTORY"); text != "" {
		limit, err := strconv.Atoi(text)
		if err != nil || limit < 0 {
			return options, fmt.Errorf("HELM_MAX_HISTORY %q is not a number of revisions, or 0 for all", text)
		}
		options.HelmMaxHistory = cmp.Or(limit, -1)
	}
	for _, word := range commaSeparated(s.StringSlice("allow")) {
		code, err := s.allowed(word)
		if err != nil {
			return options, err
		}
		options.Allow = append(options.Allow, code)
	}
	err = checkName("--lock-namespace", options.LockNamespace)
	for _, name := range s.namespaces() {
		err = cmp.Or(checkName("--namespace", name), err)
	}
	return options, err
}

// namespaces returns what -n says, which only migrate and restart take more than once.
func (s *session) namespaces() []string {
	if s.in.command.name == "migrate" || s.in.command.name == "restart" {
		return commaSeparated(s.StringSlice("namespace"))
	}
	return []string{s.String("namespace")}
}

func commaSeparated(values []string) []string {
	return strings.FieldsFunc(strings.Join(values, ","), func(r rune) bool { return r == ',' || r == ' ' })
}

func checkName(what, name string) error {
	if name != "" && len(validation.IsDNS1123Label(name)) > 0 {
		return fmt.Errorf("%s %q is not a valid name: use at most 63 lower-case letters, digits and hyphens",
			what, name)
	}
	return nil
}

// number reads a flag that counts something; 0 means that it was not given.
func (s *session) number(name string, limit int) (int, error) {
	if !s.IsSet(name) {
		return 0, nil
	}
	n, err := strconv.Atoi(s.String(name))
	if err != nil || n < 1 || n > limit {
		return 0, fmt.Errorf("--%s %q is not a number from 1 to %d", name, s.String(name), limit)
	}
	return n, nil
}

// duration reads a flag that is a positive one, such as 90s or 400d; 0 means that it was not given.
func (s *session) duration(name string) (time.Duration, error) {
	if !s.IsSet(name) {
		return 0, nil
	}
	text := s.String(name)
	length, err := time.ParseDuration(text)
	if inDays, daysErr := prometheus.ParseDuration(text); err != nil {
		length, err = time.Duration(inDays), daysErr
	}
	if err != nil || length <= 0 {
		return 0, fmt.Errorf("--%s %q is not a positive duration, such as 90s, 5m or 30d", name, text)
	}
	return length, nil
}
