// Command survey lists the meshes of the clusters whose contexts it is given, through the lifecycle package.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/meshctl/meshctl/lifecycle"
)

func main() {
	kubeconfig, err := clientcmd.NewDefaultClientConfigLoadingRules().Load()
	if err != nil {
		log.Fatal(err)
	}
	runner, err := lifecycle.NewFleet(lifecycle.Fleet{
		Contexts: os.Args[1:],
		Config: func(name string) (*rest.Config, error) {
			return clientcmd.NewDefaultClientConfig(*kubeconfig, &clientcmd.ConfigOverrides{CurrentContext: name}).
				ClientConfig()
		},
	}, lifecycle.Options{})
	if err != nil {
		log.Fatal(err)
	}
	// The report has the clusters that answered, even if others did not.
	report, err := runner.Status(context.Background())
	for _, cluster := range report.Clusters {
		for _, mesh := range cluster.Meshes {
			fmt.Printf("%s: %s %s\n", cluster.Context, mesh.Name, mesh.Version)
		}
	}
	if err != nil {
		log.Fatal(err)
	}
}
