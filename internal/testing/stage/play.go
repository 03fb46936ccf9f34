package stage

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/meshctl/meshctl/internal/testing/testcluster"
)

// Play runs a script on a cluster of its own, outside a test. A failure ends the program.
func Play(script func(*Stage)) {
	cluster, err := testcluster.Start()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	s := &Stage{Cluster: cluster, Fail: func(format string, args ...any) {
		cluster.Stop()
		fmt.Fprintf(os.Stderr, format+"\n", args...)
		os.Exit(1)
	}}
	s.Charts, err = Charts(filepath.Join(cluster.Dir, "charts"))
	s.Must(err)
	script(s)
	cluster.Stop()
}
