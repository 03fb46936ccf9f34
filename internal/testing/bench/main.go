// Command bench times meshctl beside helm and kubectl on the test cluster.
// Its argument is the path of the meshctl program.
package main

import (
	"flag"
	"fmt"
	"regexp"

	"github.com/meshctl/meshctl/internal/testing/stage"
)

func main() {
	runs := flag.Int("runs", 3, "how often to run each side")
	only := flag.String("only", "",
		"a pattern for the suites to run: uninstall, deploy, repair, diff, scale, releases, undo, fleet")
	flag.Parse()
	chosen := regexp.MustCompile(*only)
	fmt.Println(heading)
	for _, suite := range []struct {
		name string
		run  func(*bench)
	}{
		{"uninstall", (*bench).uninstall}, {"deploy", (*bench).deploy}, {"repair", (*bench).repair},
		{"diff", (*bench).diff}, {"scale", (*bench).scale}, {"releases", (*bench).releases}, {"undo", (*bench).undo},
		{"fleet", (*bench).fleet},
	} {
		if chosen.MatchString(suite.name) {
			stage.Play(func(s *stage.Stage) {
				suite.run(&bench{Stage: s, meshctl: flag.Arg(0), runs: *runs, kubeconfig: s.Kubeconfig})
			})
		}
	}
}
