package main

import (
	"fmt"
	"net/http"
	"path/filepath"
	"time"

	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/internal/testing/testcluster"
)

// fleet plans on one cluster and on eight, each 50 ms away.
func (b *bench) fleet() {
	const size = 8
	kubeconfigs := map[string]string{}
	for i := range size {
		c, err := testcluster.Start()
		b.Must(err)
		defer c.Stop()
		b.members = append(b.members, c)
		member := &bench{Stage: &stage.Stage{Cluster: c, Charts: b.Charts, Fail: b.Fail}}
		member.installLinkerd()
		member.Settle()
		// Real clusters do not share their client's processor.
		c.StopControllers()
		proxy := member.distant()
		defer proxy.Close()
		kubeconfigs[fmt.Sprint("prod-", i)] = proxy.Kubeconfig
	}
	b.kubeconfig = filepath.Join(b.Dir, "fleet.kubeconfig")
	b.Must(testcluster.JoinKubeconfigs(b.kubeconfig, kubeconfigs))
	const plan = "meshctl uninstall linkerd --plan "
	report("`uninstall --plan` on 8 clusters 50 ms away, against one", b.repeat(plan+"--contexts prod-*"),
		b.repeat(plan+"--context prod-0"))
	file := filepath.Join(b.Dir, "mesh.yaml")
	b.run("meshctl export --contexts prod-* --out " + file + " --charts " + b.Charts)
	report("`diff` of one file on the same", b.repeat("meshctl diff --contexts prod-* "+file),
		b.repeat("meshctl diff --context prod-0 "+file))
}

// distant returns a way to the cluster on which each request takes 50 ms longer.
func (b *bench) distant() *testcluster.Proxy {
	proxy, err := b.NewProxy(func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		time.Sleep(50 * time.Millisecond)
		next.ServeHTTP(w, request)
	})
	b.Must(err)
	return proxy
}
