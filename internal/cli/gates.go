package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/meshctl/meshctl/lifecycle"
)

const mostParallel = 100

// addGates reads how workloads are restarted, and what is asked between their waves.
func (s *session) addGates(options *lifecycle.Options) error {
	var sizeErr, soakErr error
	options.Waves.MaxParallel, sizeErr = s.number("max-parallel", mostParallel)
	options.Waves.First, options.Waves.Last = commaSeparated(s.StringSlice("first")),
		commaSeparated(s.StringSlice("last"))
	options.Gates, options.NoGate = s.StringSlice("gate"), s.Bool("no-gate")
	options.Soak, soakErr = s.duration("soak")
	options.AbortOnFailure = s.String("on-failure") == "abort"
	name := s.in.command.name
	if options.AbortOnFailure && !slices.Contains([]string{"upgrade", "apply", "rotate", "migrate"}, name) {
		return fmt.Errorf("--on-failure abort: %s has no way back; a failed gate stops it where it is", name)
	} else if options.AbortOnFailure && s.Bool("no-rollback") {
		return errors.New("give --on-failure abort or --no-rollback, and not both")
	}
	for _, first := range options.Waves.First {
		if slices.Contains(options.Waves.Last, first) {
			return fmt.Errorf("%s cannot be both --first and --last", first)
		}
	}
	return cmp.Or(sizeErr, soakErr, checkPatterns("--first", options.Waves.First),
		checkPatterns("--last", options.Waves.Last))
}

func checkPatterns(what string, patterns []string) error {
	for _, pattern := range patterns {
		if checkName(what, strings.ReplaceAll(pattern, "*", "x")) != nil {
			return fmt.Errorf("%s %q is not the name of a namespace, with or without *", what, pattern)
		}
	}
	return nil
}
