package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/internal/testing/testcluster"
	"github.com/meshctl/meshctl/model"
)

// fleet is some scenes under the contexts prod-a, prod-b and so on. The first one runs the commands.
type fleet struct {
	*scene
	members     []*scene
	kubeconfigs map[string]string
}

func newFleet(t *testing.T, size int, prepare func(int, *scene)) *fleet {
	t.Parallel()
	f := &fleet{kubeconfigs: map[string]string{}}
	for i := range size {
		s := serialScene(t, charts)
		prepare(i, s)
		f.members = append(f.members, s)
		f.kubeconfigs[fmt.Sprintf("prod-%c", 'a'+i)] = s.Kubeconfig
	}
	f.scene = f.members[0]
	f.connect()
	return f
}

func (f *fleet) connect() {
	path := filepath.Join(f.t.TempDir(), "kubeconfig")
	f.Must(testcluster.JoinKubeconfigs(path, f.kubeconfigs))
	f.contexts = map[string]*scene{}
	for context, kubeconfig := range f.kubeconfigs {
		for _, member := range f.members {
			// A proxy keeps its kubeconfig in its cluster's folder.
			if strings.HasPrefix(kubeconfig, member.Dir+string(filepath.Separator)) {
				f.contexts[context] = member
			}
		}
	}
	f.env = append(f.env, "KUBECONFIG="+path)
}

// route leads a context through a proxy.
func (f *fleet) route(context string, to *scene, interfere testcluster.Interference) *testcluster.Proxy {
	proxy, err := to.NewProxy(interfere)
	f.Must(err)
	f.t.Cleanup(proxy.Close)
	f.kubeconfigs[context] = proxy.Kubeconfig
	f.connect()
	return proxy
}

func (res *result) expectRows(want string) *result {
	res.t.Helper()
	var rows []string
	for _, one := range res.Clusters {
		rows = append(rows, one.Context+" "+string(one.Status))
	}
	if got := strings.Join(rows, ", "); got != want {
		res.t.Fatalf("rows: %s\nwant: %s\n%s", got, want, res)
	}
	return res
}

func TestFleetIsPlannedEverywhereAndChangedInTurn(t *testing.T) {
	f := newFleet(t, 3, func(_ int, s *scene) { s.InstallLinkerd(stage.Linkerd) })
	a, b, c := f.members[0], f.members[1], f.members[2]
	f.kubeconfigs["prod-z"] = b.Kubeconfig
	f.route("gone", c, nil).Close()

	expectContains(t, f.text(badUsage, "status --contexts test-*"), "no context matches")
	f.text(badUsage, "status --contexts prod-* --context prod-a")
	f.text(badUsage, "uninstall --context prod-a --max-clusters 2")
	status := f.meshctl(failed, "status --contexts * --timeout 1s").
		expectRows("gone failed, prod-a succeeded, prod-b succeeded, prod-c succeeded")
	expectContains(t, strings.Join(status.Notes, ""), "prod-z")
	expectContains(t, f.text(done, "status --contexts prod-*"), "CONTEXT", "prod-c", "linkerd edge-26.8.3, ready")
	f.meshctl(done, "check --contexts prod-*")
	f.meshctl(done, "diff --contexts prod-*")
	expectContains(t, f.text(done, "export --contexts prod-*"), "environments:\n", "- prod-c\n")

	c.Apply(configMap("linkerd/theirs", ""))
	f.meshctl(refused, "uninstall --yes --contexts prod-*").expectRows("prod-a planned, prod-b planned, prod-c blocked")
	expectContains(t, f.text(refused, "uninstall --plan --contexts prod-*"), "── prod-a, prod-b\n", "1 blocker")
	expectContains(t, f.text(refused, "uninstall --plan --contexts prod-* -o markdown"), "#### Blockers", "── prod-c")
	c.Kubectl("delete configmap -n linkerd theirs")
	f.meshctl(refused, "uninstall --contexts prod-*")

	var refusing atomic.Bool
	refusing.Store(true)
	f.route("prod-b", b, func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		if refusing.Load() && request.Method == http.MethodDelete && strings.Contains(request.URL.Path, "/deployments/") &&
			isWrite(request) {
			http.Error(w, "not today", http.StatusBadRequest)
			return
		}
		next.ServeHTTP(w, request)
	})
	saved := filepath.Join(t.TempDir(), "plan.json")
	f.meshctl(done, "uninstall linkerd --contexts prod-* --plan --out "+saved)
	f.meshctl(badUsage, "apply --yes --context prod-a "+saved)
	f.meshctl(badUsage, "apply --yes --contexts prod-a "+saved)
	first := f.meshctl(failed, "apply --yes "+saved).expectRows("prod-a succeeded, prod-b failed, prod-c planned")
	a.expectLeft()
	c.expectPresent("deployment -n linkerd linkerd-identity")
	refusing.Store(false)
	second := f.meshctl(done, "apply --yes --max-clusters 2 "+saved).
		expectRows("prod-a succeeded, prod-b succeeded, prod-c succeeded")
	if second.Clusters[1].Backup != first.Clusters[1].Backup || second.Clusters[2].Backup == second.Clusters[1].Backup {
		t.Errorf("each cluster should keep one backup of its own:\n%s", second)
	}
	b.expectLeft()
	c.expectLeft()
}

func TestFleetRotatesInStep(t *testing.T) {
	var shared []string
	f := newFleet(t, 3, func(i int, s *scene) {
		if i != 1 {
			shared = s.Identity(stage.NextYear())
		}
		s.linkerdWithShop(shared...)
		s.keepTrust()
	})
	a, b, c := f.members[0], f.members[1], f.members[2]
	old := a.anchors()
	// Clones have one ID, and are two clusters all the same.
	f.Must(b.BecomeCloneOf(t.Context(), a.Cluster))

	// No cluster may sign with the new anchor while its peer lacks that.
	var early atomic.Bool
	f.route("prod-a", a, func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		if isWrite(request) && strings.HasSuffix(request.URL.Path, "/linkerd-identity-issuer") && b.anchors() == old {
			early.Store(true)
		}
		next.ServeHTTP(w, request)
	})
	// A run that stops while it hands out the issuers has changed nothing, and the next one makes them anew.
	var refusing atomic.Bool
	refusing.Store(true)
	f.route("prod-b", b, func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		if refusing.Load() && isWrite(request) && strings.HasSuffix(request.URL.Path, "/secrets") {
			http.Error(w, "no", http.StatusBadRequest)
			return
		}
		next.ServeHTTP(w, request)
	})
	f.meshctl(failed, "rotate anchor --contexts prod-* --yes").expectRows("prod-a paused, prod-b failed, prod-c planned")
	if refusing.Store(false); a.anchors() != old {
		t.Fatal("a cluster was changed before all had their issuers")
	}
	f.meshctl(done, "rotate anchor --contexts prod-* --yes --until switch-issuer").
		expectRows("prod-a paused, prod-b paused, prod-c paused")
	for _, member := range f.members {
		job := member.Kubectl("get secret -n linkerd meshctl-rotation", `-o=go-template={{index .data "job.json" | base64decode}}`)
		if keys := strings.Count(job, "-----BEGIN EC PRIVATE KEY"); keys != 2 {
			t.Fatalf("a cluster holds %d keys, and not just its old issuer's and its new one's", keys)
		}
	}
	f.meshctl(refused, "rotate anchor --context prod-a --yes").expect(model.Blocker, model.LinkedClusters, "--contexts")
	f.elsewhere()
	f.meshctl(done, "rotate anchor --contexts prod-* --yes --max-clusters 3").
		expectRows("prod-a succeeded, prod-b succeeded, prod-c succeeded")
	if early.Load() || a.anchors() == old || a.anchors() != b.anchors() || c.anchors() == a.anchors() ||
		a.issuer() == b.issuer() {
		t.Fatalf("too early: %v; anchors:\n%s\n%s\n%s", early.Load(), a.anchors(), b.anchors(), c.anchors())
	}
	f.meshctl(done, "check --contexts prod-*")
}
