package main

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/meshctl/meshctl/internal/testing/stage"
)

var helmUninstall = []string{
	"helm uninstall --wait -n linkerd-viz linkerd-viz", "helm uninstall --wait -n linkerd linkerd-control-plane",
	"helm uninstall --wait -n linkerd linkerd-crds", "kubectl delete namespace linkerd linkerd-viz",
}

func (b *bench) installLinkerd() {
	b.InstallLinkerd(stage.Linkerd)
	b.InstallViz(stage.Linkerd)
}

func (b *bench) uninstall() {
	var ours, baseline samples
	for range b.runs {
		b.installLinkerd()
		ours = append(ours, b.measure("meshctl uninstall linkerd --yes"))
		b.installLinkerd()
		baseline = append(baseline, b.measure(helmUninstall...))
	}
	report("Uninstall Linkerd with viz", ours, baseline)
}

func (b *bench) deploy() {
	b.GatewayAPI()
	identity := " " + strings.Join(b.Identity(stage.NextYear()), " ")
	helm := func(verb, version string) []string {
		return []string{
			"helm " + verb + " --wait -n linkerd linkerd-crds " + b.Chart(version, "linkerd-crds"),
			"helm " + verb + " --wait -n linkerd linkerd-control-plane " +
				b.Chart(version, "linkerd-control-plane") + identity,
			"helm " + verb + " --wait -n linkerd-viz linkerd-viz " + b.Chart(version, "linkerd-viz"),
		}
	}
	var install, upgrade, helmInstall, helmUpgrade samples
	for range b.runs {
		install = append(install,
			b.measure("meshctl install linkerd --with viz --yes --charts "+b.Chart(stage.LinkerdOld)+identity))
		upgrade = append(upgrade, b.measure("meshctl upgrade --yes --charts "+b.Chart(stage.Linkerd)))
		b.run("meshctl uninstall --yes")
		helmInstall = append(helmInstall, b.measure(helm("install --create-namespace", stage.LinkerdOld)...))
		helmUpgrade = append(helmUpgrade, b.measure(helm("upgrade", stage.Linkerd)...))
		b.run("meshctl uninstall --yes")
	}
	report("Install the same", install, helmInstall)
	report("Upgrade it", upgrade, helmUpgrade)
}

// repair sticks a namespace for a minute, by when its controller has backed off as it has for anyone who comes to
// repair it.
// That is all waiting, so each run has a cluster of its own, and they start a few seconds apart.
func (b *bench) repair() {
	all := make(samples, 2*b.runs)
	var staged, running sync.WaitGroup
	staged.Add(len(all))
	for i := range all {
		running.Go(func() {
			stage.Play(func(s *stage.Stage) {
				own := &bench{Stage: s, meshctl: b.meshctl, kubeconfig: s.Kubeconfig}
				own.InstallAdapter("monitoring")
				staged.Done()
				staged.Wait()
				time.Sleep(time.Duration(i) * 3 * time.Second)
				own.Kubectl("delete --wait=false namespace monitoring")
				time.Sleep(time.Minute - quietTime)
				if i < b.runs {
					all[i] = own.measure("kubectl delete apiservice "+stage.AdapterAPI,
						"kubectl wait --for=delete --timeout=5m namespace/monitoring")
				} else {
					all[i] = own.measure("meshctl repair-namespace monitoring --yes")
				}
			})
		})
	}
	running.Wait()
	report("Repair the adapter case", all[b.runs:], all[:b.runs])
}

func (b *bench) repeat(line string) (all samples) {
	b.run(line)
	for range b.runs {
		all = append(all, b.measure(line))
	}
	return all
}

func (b *bench) scale() {
	const namespaces, crds = 100, 300
	b.installLinkerd()
	var manifests []string
	for i := range crds {
		manifests = append(manifests,
			fmt.Sprintf(
				`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
  metadata: {name: things%d.group%d.example.com},
  spec: {group: group%[2]d.example.com, scope: Namespaced, names: {kind: Thing%[1]d, plural: things%[1]d},
  versions: [{name: v1, served: true, storage: true,
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`, i, i/10))
	}
	for i := range namespaces {
		manifests = append(manifests, fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: team-%d}}", i))
	}
	b.Apply(manifests...)
	b.Eventually("the namespaces have their accounts", func() bool {
		return strings.Count(b.Kubectl("get serviceaccounts -A"), "team-") == namespaces
	})
	crowd := func(each int) {
		for i := range namespaces {
			b.Crowd(fmt.Sprint("team-", i), each, false)
		}
	}
	crowd(50)
	// The garbage collector starts its watches on the new types within half a minute.
	time.Sleep(35 * time.Second)

	const plan, check = "meshctl uninstall linkerd --plan", "meshctl check"
	kubectl := "kubectl get -n linkerd --ignore-not-found " +
		strings.Join(strings.Fields(b.Kubectl("api-resources --verbs=list --namespaced -o name")), ",")
	plans, checks := b.repeat(plan), b.repeat(check)
	report("`uninstall --plan` among 300 CRDs, 100 namespaces and 5,000 pods",
		plans, b.repeat(kubectl))

	proxy := b.distant(replayer(new(atomic.Bool)))
	b.kubeconfig = proxy.Kubeconfig
	report("The same, 50 ms away", b.repeat(plan), b.repeat(kubectl))
	b.kubeconfig = b.Kubeconfig
	proxy.Close()

	// The controllers would only compete for the processor while the pods are made.
	b.StopControllers()
	crowd(450)
	report("`uninstall --plan` with 50,000 pods, against 5,000", b.repeat(plan), plans)
	report("`check` with 50,000 pods, against 5,000", b.repeat(check), checks)
}
