// Command playground runs a throwaway cluster until it is interrupted.
// Its arguments are a folder for the settings and the backups, and the folder that has the meshctl program.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/internal/testing/testcluster"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	folder, programs := os.Args[1], os.Args[2]
	fmt.Println("Starting etcd, kube-apiserver and kube-controller-manager on loopback.")
	stage.Play(func(s *stage.Stage) {
		s.GatewayAPI()
		settings := "export " + prose.Command("KUBECONFIG="+s.Kubeconfig, "CHARTS="+s.Charts, "XDG_STATE_HOME="+folder,
			"PATH="+programs+":"+os.Getenv(testcluster.ToolsVariable)) + `:"$PATH"` + "\n"
		s.Must(os.MkdirAll(folder, 0o700))
		s.Must(os.WriteFile(filepath.Join(folder, "env"), []byte(settings), 0o600))
		fmt.Printf("The cluster is ready. In another terminal, run:\n\n    %s\n\n"+
			"Then follow docs/tutorial.md. Press Ctrl-C here to remove the cluster.\n",
			prose.Command("source", filepath.Join(folder, "env")))
		<-ctx.Done()
	})
}
