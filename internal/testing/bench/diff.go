package main

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/internal/testing/testcluster"
)

// diff compares an unchanged Linkerd with viz with its file, and with its charts as helm and kubectl would.
func (b *bench) diff() {
	b.GatewayAPI()
	identity := " " + strings.Join(b.Identity(stage.NextYear()), " ")
	file := filepath.Join(b.Dir, "mesh.yaml")
	b.run("meshctl install linkerd --with viz --yes --charts " + b.Chart(stage.Linkerd) + identity)
	b.run("meshctl export --out " + file + " --charts " + b.Chart(stage.Linkerd))
	var pipelines []string
	for _, release := range [][3]string{
		{"linkerd", "linkerd-crds"}, {"linkerd", "linkerd-control-plane", identity}, {"linkerd-viz", "linkerd-viz"},
	} {
		pipelines = append(pipelines,
			fmt.Sprintf("helm template --kube-version 1.34.0 -n %s %s %s%s | kubectl diff -f -",
				release[0], release[1], b.Chart(stage.Linkerd, release[1]), release[2]))
	}
	var diffs, applies, baseline samples
	for range b.runs {
		diffs = append(diffs, b.measure("meshctl diff "+file))
		applies = append(applies, b.measure("meshctl apply --yes "+file))
		baseline = append(baseline, b.measure(pipelines...))
	}
	report("`diff` of Linkerd with viz against its file", diffs, baseline)
	report("`apply` of the same, with no change", applies, baseline)
}

// pipe feeds one command's output to kubectl diff, which exits 1 because the chart has made new certificates.
func (b *bench) pipe(from, to string) (peakMB int) {
	var commands [2]*exec.Cmd
	var complaints strings.Builder
	for i, line := range []string{from, to} {
		words := strings.Fields(line)
		path, err := testcluster.Tool(words[0])
		b.Must(err)
		commands[i] = exec.Command(path, words[1:]...)
		commands[i].Env = b.Environment(b.kubeconfig)
	}
	manifests, err := commands[0].StdoutPipe()
	b.Must(err)
	commands[1].Stdin, commands[1].Stderr = manifests, &complaints
	b.Must(errors.Join(commands[0].Start(), commands[1].Start()))
	if peakMB, err = watch(commands[1]); commands[1].ProcessState.ExitCode() > 1 {
		b.Fail("%s: %v\n%.3000s", to, err, complaints.String())
	}
	b.Must(commands[0].Wait())
	return peakMB
}
