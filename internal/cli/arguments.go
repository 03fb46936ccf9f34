package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/meshctl/meshctl/internal/prose"
)

// invocation is a command line in which every word has been understood.
// urfave/cli stops reading flags at the first argument, and would run "uninstall linkerd --plan" for real,
// so it only ever sees the canonical form of one of these.
type invocation struct {
	command  *command
	settings []setting
	args     []string
	help     bool
	// savedPlan is set once the argument has turned out to be one, to which no flag can be added.
	savedPlan bool
}

// setting is a flag as given.
type setting struct {
	name  string
	value string
}

func everyFlag() []flag {
	var flags []flag
	for _, c := range commands() {
		flags = append(flags, c.allFlags()...)
	}
	return flags
}

func findFlag(flags []flag, name string) (flag, bool) {
	i := slices.IndexFunc(flags, func(f flag) bool { return f.named(name) })
	if i < 0 {
		return flag{}, false
	}
	return flags[i], true
}

// splitFlag reads "--name=value", "-name" and kubectl's "-nvalue".
func splitFlag(word string) (name, value string, hasValue bool) {
	name, value, hasValue = strings.Cut(strings.TrimPrefix(word[1:], "-"), "=")
	if _, known := findFlag(everyFlag(), name); known || word[1] == '-' {
		return name, value, hasValue
	}
	if short, known := findFlag(everyFlag(), word[1:2]); known && short.arity != toggle &&
		(short.name != "values" || strings.ContainsAny(word, "./")) {
		return word[1:2], word[2:], true
	}
	return name, value, hasValue
}

func isFlag(word string) bool { return len(word) > 1 && word[0] == '-' }

// parseArguments accepts flags anywhere. With an error, the invocation still says what was understood.
func parseArguments(words []string) (invocation, error) {
	var in invocation
	var errs []error
	for i := 0; i < len(words); i++ {
		word := words[i]
		if word == "--" {
			in.args = append(in.args, words[i+1:]...)
			break
		}
		if !isFlag(word) {
			in.args = append(in.args, word)
			continue
		}
		name, value, hasValue := splitFlag(word)
		f, known := findFlag(everyFlag(), name)
		more := i+1 < len(words)
		switch {
		case name == "help" || name == "h":
			in.help = true
			continue
		case name == "version" && i == 0 && !hasValue && (!more || isFlag(words[1])):
			in.args = []string{"version"}
			continue
		case !known || hasValue:
		case f.arity == toggle:
			value = "true"
			if more && (words[i+1] == "true" || words[i+1] == "false") {
				errs = append(errs, fmt.Errorf("%s takes no separate value; write %s=%s", word, word, words[i+1]))
			}
		case more && !isFlag(words[i+1]):
			// A flag is never taken for a value: "--backup-dir --plan" must not run for real.
			i++
			value = words[i]
		}
		in.settings = append(in.settings, setting{name: name, value: value})
	}
	// The first error is the one to mend first. The others may only follow from it.
	err := cmp.Or(in.resolveCommand(), in.resolveFlags(), cmp.Or(errs...), in.checkArgs())
	return in, err
}

// otherToolsWords are nearer in meaning than in spelling, by which "remove" would suggest its opposite, "restore".
var otherToolsWords = map[string]string{
	"remove": "uninstall", "delete": "uninstall", "destroy": "uninstall", "list": "status", "undo": "restore",
	"update": "upgrade",
}

func (in *invocation) resolveCommand() error {
	if len(in.args) > 0 && in.args[0] == "help" {
		in.help, in.args = true, in.args[1:]
	}
	all := commands()
	names := make([]string, len(all))
	for i := range all {
		names[i] = all[i].name
	}
	if len(in.args) == 0 {
		if in.help {
			return nil
		}
		return errors.New("name a command: " + strings.Join(names, ", "))
	}
	i := slices.Index(names, in.args[0])
	if i < 0 {
		return errors.New(prose.Mistaken("command", in.args[0], otherToolsWords[in.args[0]], names))
	}
	in.command, in.args = &all[i], in.args[1:]
	return nil
}

func (in *invocation) resolveFlags() error {
	flags := globalFlags
	if in.command != nil {
		flags = in.command.allFlags()
	}
	var errs []error
	for i := range in.settings {
		s := &in.settings[i]
		f, known := findFlag(flags, s.name)
		if !known {
			var valid []string
			for _, f := range flags {
				valid = append(valid, "--"+f.name)
			}
			errs = append(errs, errors.New(prose.Unknown("flag", dashed(s.name), valid)))
			continue
		}
		s.name = f.name
		errs = append(errs, s.check(f, in.settings[:i]))
	}
	if in.help {
		return nil
	}
	return cmp.Or(errs...)
}

func (s *setting) check(f flag, earlier []setting) error {
	if f.arity == toggle {
		on, err := strconv.ParseBool(s.value)
		if f.name == "plan" && (s.value == "client" || s.value == "server") {
			on, err = true, nil
		}
		if err != nil {
			return errors.New(prose.Unknown("value for --"+f.name+":", s.value, []string{"true", "false"}))
		}
		s.value = strconv.FormatBool(on)
	}
	switch {
	case s.value == "":
		// An unset shell variable must not fall back to a default, such as the current context.
		return fmt.Errorf("--%s needs a value", f.name)
	case f.values != nil && !slices.Contains(f.values, s.value):
		return errors.New(prose.Unknown("value for --"+f.name+":", s.value, f.values))
	case f.arity != repeated && slices.ContainsFunc(earlier, func(e setting) bool {
		return e.name == s.name && e.value != s.value
	}):
		return fmt.Errorf("--%s is given twice, with different values", f.name)
	}
	return nil
}

func (in *invocation) checkArgs() error {
	if in.command == nil || in.help {
		return nil
	}
	usage := strings.TrimSpace("meshctl " + in.command.name + " " + in.command.argsUsage)
	for i, arg := range in.args {
		if i >= in.command.maxArgs || arg == "" || isFlag(arg) {
			return fmt.Errorf("unexpected argument %q; usage: %s", arg, usage)
		}
	}
	if len(in.args) < in.command.minArgs {
		return fmt.Errorf("an argument is missing; usage: %s", usage)
	}
	return nil
}

// canonical is the command line with the command first, then its flags by their full names, then its arguments.
func (in *invocation) canonical() []string {
	var words []string
	if in.command != nil {
		words = append(words, in.command.name)
	}
	if in.help {
		return append(words, "--help")
	}
	for _, s := range in.settings {
		words = append(words, "--"+s.name+"="+s.value)
	}
	return append(words, in.args...)
}

// wants reports whether the output is to have this format. It works for a command line with mistakes too.
func (in *invocation) wants(format string) bool {
	return slices.ContainsFunc(in.settings, func(s setting) bool {
		return (s.name == "output" || s.name == "o") && s.value == format
	})
}

// with returns this command line with more flags, ready to paste.
// It returns "" where that would repeat values, which can be secret.
func (in *invocation) with(program string, more []string) string {
	if in.savedPlan {
		return ""
	}
	words := slices.Concat(strings.Fields(program), []string{in.command.name}, in.args)
	for _, s := range in.settings {
		switch f, _ := findFlag(in.command.allFlags(), s.name); {
		case s.name == "set" || s.name == "set-string" || s.name == "charts" && strings.Contains(s.value, "@"):
			return ""
		case f.arity != repeated && slices.Contains(more, "--"+s.name):
		case f.arity == toggle && s.value == "true":
			words = append(words, "--"+s.name)
		case f.arity == toggle || isFlag(s.value):
			words = append(words, "--"+s.name+"="+s.value)
		default:
			words = append(words, "--"+s.name, s.value)
		}
	}
	return prose.Command(append(words, more...)...)
}
