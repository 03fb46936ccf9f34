package main

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/internal/testing/testcluster"
)

// quietTime lets the controllers finish with the staging before the clock starts.
const quietTime = 2 * time.Second

type bench struct {
	*stage.Stage
	meshctl    string
	runs       int
	kubeconfig string
	// members are further clusters whose requests count.
	members []*testcluster.Cluster
}

// sample is one timed run.
type sample struct {
	took     time.Duration
	requests int
	peakMB   int
}

type samples []sample

// measure runs command lines one after another, each starting with meshctl, helm or kubectl.
func (b *bench) measure(lines ...string) sample {
	time.Sleep(quietTime)
	marks := map[*testcluster.Cluster]testcluster.AuditMark{b.Cluster: b.MarkAudit()}
	for _, member := range b.members {
		marks[member] = member.MarkAudit()
	}
	var s sample
	began := time.Now()
	for _, line := range lines {
		s.peakMB = max(s.peakMB, b.run(line))
	}
	s.took = time.Since(began)
	for c, mark := range marks {
		requests, err := c.RequestsSince(mark)
		b.Must(err)
		s.requests += len(requests)
	}
	return s
}

func (b *bench) run(line string) (peakMB int) {
	if from, to, piped := strings.Cut(line, " | "); piped {
		return b.pipe(from, to)
	}
	words := strings.Fields(line)
	path := b.meshctl
	if words[0] != "meshctl" {
		var err error
		path, err = testcluster.Tool(words[0])
		b.Must(err)
	}
	var out strings.Builder
	command := exec.Command(path, words[1:]...)
	command.Env = b.Environment(b.kubeconfig)
	command.Stdout = &out
	command.Stderr = &out
	b.Must(command.Start())
	peakMB, err := watch(command)
	if err != nil {
		b.Fail("%.200s: %v\n%.3000s", line, err, out.String())
	}
	return peakMB
}

// watch waits for a command, and returns the most memory that it took.
func watch(command *exec.Cmd) (peakMB int, err error) {
	ended := make(chan error)
	go func() { ended <- command.Wait() }()
	for {
		select {
		case err := <-ended:
			return peakMB, err
		case <-time.After(10 * time.Millisecond):
			peakMB = max(peakMB, highWaterMB(command.Process.Pid))
		}
	}
}

// highWaterMB reads Linux's record of a process's peak.
// The figure that comes with its exit would include this program's own.
func highWaterMB(pid int) int {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	number, _, _ := strings.Cut(rest, "kB")
	kilobytes, _ := strconv.Atoi(strings.TrimSpace(number))
	return kilobytes * 1024 / 1e6
}
