package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/meshctl/meshctl/internal/mesh"
	"github.com/meshctl/meshctl/internal/prose"
)

var shells = []string{"bash", "zsh", "fish"}

// completion prints a script that holds every word.
// It never calls meshctl, so it cannot run the command that it completes.
func completion(s *session) error {
	switch shell := s.Args().First(); shell {
	case "bash":
		return s.answer(s.bashScript())
	case "zsh":
		return s.answer("#compdef meshctl", s.zshScript())
	case "fish":
		return s.answer(s.fishScript())
	default:
		return errors.New(prose.Unknown("shell", shell, shells))
	}
}

func (s *session) codes() (words []string) {
	for _, entry := range s.manual {
		words = append(words, string(entry.Code))
	}
	return words
}

func (s *session) argumentWords(c command) (words []string) {
	switch {
	case strings.Contains(c.argsUsage, "MESH"):
		if first, _, _ := strings.Cut(c.argsUsage, " "); strings.Contains(first, "|") {
			words = strings.Split(first, "|")
		}
		profiles, _ := mesh.Profiles(nil)
		for _, p := range profiles {
			words = append(words, p.Name)
		}
	case strings.Contains(c.argsUsage, "CODE"):
		return s.codes()
	case c.argsUsage == "SHELL":
		return shells
	}
	return words
}

func (s *session) valueWords(f flag) []string {
	switch f.name {
	case "allow":
		return s.codes()
	case "from", "to":
		if strings.Contains(f.usage, "MESH") {
			return s.argumentWords(command{argsUsage: "MESH"})
		}
	case "with":
		profiles, _ := mesh.Profiles(nil)
		var names []string
		for _, p := range profiles {
			for _, c := range p.Components {
				if c.Optional && !slices.Contains(names, c.Name) {
					names = append(names, c.Name)
				}
			}
		}
		return names
	}
	return f.values
}

func takesPath(usage string) bool {
	return strings.Contains(usage, "FILE") || strings.Contains(usage, "DIR") || strings.Contains(usage, "SOURCE")
}

// wordChooser is shell code, the same for bash and zsh, that sets $choices and $paths from $previous, $current and the
// words in $typed.
func (s *session) wordChooser() string {
	var names, byCommand, byFlag []string
	for _, c := range commands() {
		var flags []string
		for _, f := range c.allFlags() {
			flags = append(flags, "--"+f.name)
		}
		names = append(names, c.name)
		byCommand = append(byCommand, fmt.Sprintf("      %s) flags=%q choices=%q paths=%t; break ;;",
			c.name, strings.Join(flags, " "), strings.Join(s.argumentWords(c), " "), takesPath(c.argsUsage)))
	}
	seen := map[string]bool{}
	for _, f := range everyFlag() {
		if f.arity != toggle && !seen[f.name] {
			spellings := []string{dashed(f.name)}
			for _, alias := range f.aliases {
				spellings = append(spellings, dashed(alias))
			}
			seen[f.name] = true
			byFlag = append(byFlag, fmt.Sprintf("    %s) choices=%q paths=%t ;;",
				strings.Join(spellings, "|"), strings.Join(s.valueWords(f), " "), takesPath(f.usage)))
		}
	}
	return fmt.Sprintf(`  local word paths=false flags="--help" choices=%q
  for word in "${typed[@]}"; do
    case "$word" in
%s
    esac
  done
  case "$previous" in
%s
  esac
  case "$current" in -*) choices="$flags" paths=false ;; esac`,
		strings.Join(names, " "), strings.Join(byCommand, "\n"), strings.Join(byFlag, "\n"))
}

func (s *session) bashScript() string {
	return `_meshctl() {
  local current="${COMP_WORDS[COMP_CWORD]}" previous="${COMP_WORDS[COMP_CWORD-1]}"
  local typed=("${COMP_WORDS[@]:1:COMP_CWORD-1}")
  [[ "$current" = = ]] && current=
  [[ "$previous" = = ]] && previous="${COMP_WORDS[COMP_CWORD-2]}"
` + s.wordChooser() + `
  COMPREPLY=($(compgen -W "$choices" -- "$current"))
  if $paths; then compopt -o default; fi
}
complete -F _meshctl meshctl`
}

func (s *session) zshScript() string {
	return `_meshctl() {
  local current="${words[CURRENT]}" previous="${words[CURRENT-1]}"
  local -a typed; typed=("${(@)words[2,CURRENT-1]}")
  if compset -P 1 '--*='; then previous="${current%%=*}" current=; fi
` + s.wordChooser() + `
  if $paths; then _files; else compadd -- ${=choices}; fi
}
if [[ "${funcstack[1]}" = _meshctl ]]; then _meshctl "$@"; else compdef _meshctl meshctl; fi`
}

func (s *session) fishScript() string {
	var lines []string
	add := func(words ...string) {
		lines = append(lines, prose.Command(append([]string{"complete", "-c", "meshctl"}, words...)...))
	}
	noCommand := "not __fish_seen_subcommand_from"
	for _, c := range commands() {
		noCommand += " " + c.name
	}
	for _, c := range commands() {
		within := "__fish_seen_subcommand_from " + c.name
		add("-f", "-n", noCommand, "-a", c.name, "-d", c.summary)
		if words := strings.Join(s.argumentWords(c), " "); words != "" {
			add("-n", within+"; and not __fish_seen_subcommand_from "+words, "-a", words)
		}
		if !takesPath(c.argsUsage) {
			add("-f", "-n", within)
		}
		for _, f := range c.allFlags() {
			words := []string{"-n", within, "-l", f.name, "-d", strings.ReplaceAll(f.usage, "`", "")}
			for _, alias := range f.aliases {
				if len(alias) == 1 {
					words = append(words, "-s", alias)
				} else {
					words = append(words, "-l", alias)
				}
			}
			if values := s.valueWords(f); len(values) > 0 {
				words = append(words, "-x", "-a", strings.Join(values, " "))
			} else if takesPath(f.usage) {
				words = append(words, "-r", "-F")
			} else if f.arity != toggle {
				words = append(words, "-x")
			}
			add(words...)
		}
	}
	return strings.Join(lines, "\n")
}
