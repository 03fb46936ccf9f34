// Package cli turns a command line into an operation, and the operation's end into an exit code.
package cli

import (
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"github.com/go-logr/logr"
	"github.com/urfave/cli/v2"
	"k8s.io/klog/v2"

	"github.com/meshctl/meshctl/internal/ui"
	"github.com/meshctl/meshctl/lifecycle"
)

// The exit codes.
const (
	exitOK = iota
	exitFailed
	exitUsage
	exitRefused
	exitUnhealthy
)

// Program is what only the main package knows.
type Program struct {
	Version string
	// Findings is the manual's page on finding codes.
	Findings string
}

// session is one run of the program.
type session struct {
	*cli.Context
	in      invocation
	program Program
	name    string
	manual  ui.Manual
	exit    int
	// patterns select the contexts of a fleet.
	patterns []string
}

// Run runs a command line and returns the exit code.
func Run(args []string, program Program) int {
	// client-go and Helm log through these, and Helm's log can hold a whole release record.
	klog.SetLogger(logr.Discard())
	log.SetOutput(io.Discard)
	// A closed pipe, as after "| head", must not kill a teardown midway.
	signal.Ignore(syscall.SIGPIPE)

	// Most runs have a small heap and much garbage.
	// Ballast makes collections rarer, and adds about its own size to the peak.
	ballast := make([]byte, 16<<20)
	defer runtime.KeepAlive(ballast)

	s := &session{program: program, name: "meshctl", manual: ui.ParseManual(program.Findings)}
	if plugin, ok := strings.CutPrefix(strings.TrimSuffix(filepath.Base(args[0]), ".exe"), "kubectl-"); ok {
		s.name = "kubectl " + plugin
	}
	var err error
	if s.in, err = parseArguments(args[1:]); err == nil {
		err = s.app().Run(append([]string{"meshctl"}, s.in.canonical()...))
	}
	if err != nil {
		return s.refuseInput(err)
	}
	return s.exit
}

func (s *session) app() *cli.App {
	cli.HelpPrinter, cli.FlagStringer = printHelp, describeFlag
	app := &cli.App{
		Name: s.name, HelpName: s.name,
		CustomAppHelpTemplate: s.overview(),
		HideVersion:           true, HideHelpCommand: true, DisableSliceFlagSeparator: true,
		ExitErrHandler: func(*cli.Context, error) {},
	}
	for _, f := range globalFlags {
		app.Flags = append(app.Flags, f.forUrfave())
	}
	for _, c := range commands() {
		command := &cli.Command{
			Name: c.name, Usage: c.summary, HideHelpCommand: true,
			CustomHelpTemplate: s.helpOf(c),
			OnUsageError:       func(_ *cli.Context, err error, _ bool) error { return err },
			Action: func(context *cli.Context) error {
				s.Context = context
				return c.run(s)
			},
		}
		for _, f := range c.allFlags() {
			command.Flags = append(command.Flags, f.forUrfave())
		}
		app.Commands = append(app.Commands, command)
	}
	return app
}

// refuseInput reports an error that came before any operation.
func (s *session) refuseInput(err error) int {
	command := ""
	if s.in.command != nil {
		command = s.in.command.name
	}
	prefix := strings.TrimSpace(s.name + " " + command)
	if failure := lifecycle.Failure(command, fmt.Errorf("%s: %w", prefix, err)); s.in.wants("json") {
		_ = ui.WriteJSON(os.Stdout, failure)
	} else if s.in.wants("markdown") {
		_ = ui.WriteMarkdown(os.Stdout, failure, ui.Settings{})
	}
	_ = ui.Say(os.Stderr, prefix+": "+err.Error())
	if errors.Is(err, errNoCluster) {
		return exitFailed
	}
	if s.Context == nil {
		fmt.Fprintf(os.Stderr, "See %s --help.\n", prefix)
	}
	return exitUsage
}

// answer prints a command's short text, which as JSON is the notes of a report.
func (s *session) answer(lines ...string) error {
	text := strings.Join(lines, "\n") + "\n"
	if s.in.wants("json") {
		return ui.WriteJSON(os.Stdout, lifecycle.Answer(s.in.command.name, lines))
	} else if s.in.wants("markdown") {
		text = ui.Fenced("text", text)
	}
	_, err := fmt.Print(text)
	return err
}

func explain(s *session) error {
	if s.NArg() == 0 {
		return s.answer(s.manual.Index()...)
	}
	entry, err := s.manual.Lookup(s.Args().First())
	if err != nil {
		return err
	} else if !s.in.wants("json") && !s.in.wants("markdown") {
		return ui.Explain(os.Stdout, entry)
	}
	return s.answer(string(entry.Code)+": "+entry.Title, "", entry.Text)
}
