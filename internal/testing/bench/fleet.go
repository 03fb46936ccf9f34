package main

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/internal/testing/testcluster"
)

// fleet plans on one cluster and on eight, each 50 ms away.
func (b *bench) fleet() {
	const size = 8
	kubeconfigs := map[string]string{}
	var replaying atomic.Bool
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
		proxy := member.distant(replayer(&replaying))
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
	all, one := "meshctl diff --contexts prod-* "+file, "meshctl diff --context prod-0 "+file
	report("`diff` of one file on the same", b.repeat(all), b.repeat(one))
	replaying.Store(true)
	report("The same, with the API servers' answers replayed", b.repeat(all), b.repeat(one))
}

// replayer answers a repeated request from memory while it is on. That takes the API server's work off the client's
// processor, as its own machine would.
func replayer(on *atomic.Bool) testcluster.Interference {
	var mu sync.Mutex
	answers := map[string]*httptest.ResponseRecorder{}
	return func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		if !on.Load() || request.Method != http.MethodGet {
			next.ServeHTTP(w, request)
			return
		}
		key := request.RequestURI + request.Header.Get("Accept")
		mu.Lock()
		answer := answers[key]
		if answer == nil {
			answer = httptest.NewRecorder()
			next.ServeHTTP(answer, request)
			answers[key] = answer
		}
		mu.Unlock()
		maps.Copy(w.Header(), answer.Header())
		w.WriteHeader(answer.Code)
		_, _ = w.Write(answer.Body.Bytes())
	}
}

// distant returns a way to the cluster on which each request takes 50 ms longer, and then goes through answer.
func (b *bench) distant(answer testcluster.Interference) *testcluster.Proxy {
	proxy, err := b.NewProxy(func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		time.Sleep(50 * time.Millisecond)
		answer(w, request, next)
	})
	b.Must(err)
	return proxy
}
