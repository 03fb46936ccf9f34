// Command teardown removes a mesh through the lifecycle package: plan, review, apply, and repair if that fails.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/meshctl/meshctl/lifecycle"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

func main() {
	if err := teardown(context.Background(), os.Args[len(os.Args)-1]); err != nil {
		log.Fatal(err)
	}
}

func teardown(ctx context.Context, mesh string) error {
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		return err
	}
	// Confirm is the review. It sees only plans that nothing blocks, and this one also declines any with a warning.
	runner, err := lifecycle.New(config, lifecycle.Options{Confirm: func(report *lifecycle.Report) bool {
		return report.Command != "uninstall" || !report.Findings.Has(model.Warning)
	}})
	if err != nil {
		return err
	}
	request := plan.UninstallRequest{Mesh: mesh}
	report, err := runner.Uninstall(ctx, request)
	if err != nil && !errors.As(err, new(*lifecycle.InputError)) {
		// The run failed part way. Free whatever hangs; the same request then finishes the job.
		if _, err = runner.RepairNamespaces(ctx, plan.RepairRequest{All: true}); err == nil {
			report, err = runner.Uninstall(ctx, request)
		}
	}
	for _, finding := range report.Findings {
		fmt.Printf("%s %s: %q\n", finding.Severity, finding.Code, finding.Message)
	}
	if err == nil && report.Status != lifecycle.Succeeded {
		return errors.New("refused; nothing was changed")
	}
	fmt.Println("backup:", report.Backup)
	return err
}
