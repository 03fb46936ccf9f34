package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/model"
)

func (s *scene) dynamic() dynamic.Interface {
	client, err := dynamic.NewForConfig(s.Config)
	s.Must(err)
	return client
}

// expectOneBackupFile requires that the run left its backup, and nothing beside it.
func (res *result) expectOneBackupFile() {
	res.t.Helper()
	entries, err := os.ReadDir(filepath.Dir(res.Backup))
	var file struct {
		Content struct {
			Objects []metav1.PartialObjectMetadata
		}
	}
	if err != nil || len(entries) != 1 || json.Unmarshal([]byte(res.backup()), &file) != nil ||
		len(file.Content.Objects) == 0 {
		res.t.Fatalf("the backup folder holds %v (%v), with %d objects", entries, err, len(file.Content.Objects))
	}
}

func TestEditsDuringAPurgeComeBack(t *testing.T) {
	s := newScene(t)
	s.InstallLinkerd(stage.Linkerd)
	const profile = "serviceprofile -n shop web.shop.svc.cluster.local"
	s.Apply(namespace("shop", ""), deployment("shop/web", injectLinkerd),
		serviceProfile("shop/web.shop.svc.cluster.local"), secret("linkerd/mine", ""))
	s.Apply(configMap("shop/derived", s.ownedBy("linkerd.io/v1alpha2", "ServiceProfile", profile)))
	s.Settle()
	edited := []string{
		profile, "secret -n linkerd mine", "configmap -n shop derived", "configmap -n linkerd linkerd-config",
		"namespace linkerd",
	}
	edit := sync.OnceFunc(func() {
		for _, object := range edited {
			s.Kubectl("annotate " + object + " edited=meanwhile")
		}
		s.Kubectl("scale -n shop deployment web --replicas=2")
	})
	direct := s.through(func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		switch {
		case isDryRun(request):
		case request.Method == http.MethodPatch && strings.HasSuffix(request.URL.Path, "/deployments/web"):
			edit()
		case request.Method == http.MethodDelete && strings.HasSuffix(request.URL.Path, "/configmaps/derived") &&
			!s.exists(profile):
			// The garbage collector wins this race only now and then.
			s.Kubectl("delete --ignore-not-found configmap -n shop derived")
		}
		next.ServeHTTP(w, request)
	})
	res := s.meshctl(done, "uninstall --purge --yes")
	direct()
	res.expectOneBackupFile()

	s.meshctl(done, "restore --yes "+res.Backup).expectQuiet()
	for _, object := range edited {
		s.expectField(object, ".metadata.annotations.edited", "meanwhile")
	}
	s.expectField("deployment -n shop web", ".spec.replicas", "2")
	s.expectProxies("shop", "web", "edge-26.8.3 edge-26.8.3")
}

func TestEditDuringAnUpgradeIsSavedBeforeItIsOverwritten(t *testing.T) {
	s := newScene(t)
	s.InstallLinkerd(stage.LinkerdOld)
	direct := s.justBefore(http.MethodPatch, "/deployments/linkerd-identity", func() {
		s.Kubectl("annotate -n linkerd deployment linkerd-identity edited=meanwhile")
	})
	res := s.meshctl(done, "upgrade --yes"+s.from(stage.Linkerd))
	direct()
	s.meshctl(done, "restore --yes "+res.Backup)
	s.expectField("deployment -n linkerd linkerd-identity", ".metadata.annotations.edited", "meanwhile")
	expectContains(t, s.field("deployment -n linkerd linkerd-identity", ".spec.template.spec.containers[*].image"),
		"edge-26.5.5")
}

func TestHandEditAfterThePlanStopsAnUpgradeAheadOfItsRelease(t *testing.T) {
	s := newScene(t)
	s.InstallLinkerd(stage.LinkerdOld)
	s.justBefore(http.MethodPost, "/leases", func() {
		s.Kubectl("set image -n linkerd deployment/linkerd-identity *=example.test/patched:1")
	})
	s.meshctl(failed, "upgrade --yes"+s.from(stage.Linkerd)).
		expect(model.Error, model.HandEdit, "Deployment linkerd/linkerd-identity", "after the plan was made")
	expectContains(t, s.field("deployment -n linkerd linkerd-identity", ".spec.template.spec.containers[*].image"),
		"example.test/patched:1")
}

func TestStatusThatAlwaysChangesStarvesNoDeletion(t *testing.T) {
	s := newScene(t)
	s.installOperator("ops", "widgets", "")
	s.Apply(widget("default/busy", ""))
	widgets := s.dynamic().Resource(schema.GroupVersionResource{
		Group: "example.com", Version: "v1", Resource: "widgets",
	}).Namespace("default")
	var beats atomic.Int32
	direct := s.through(func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		if request.Method == http.MethodDelete && strings.HasSuffix(request.URL.Path, "/widgets/busy") &&
			request.ContentLength > 0 {
			_, _ = widgets.Patch(request.Context(), "busy", types.MergePatchType,
				fmt.Appendf(nil, `{"status":{"beat":%d}}`, beats.Add(1)), metav1.PatchOptions{})
		}
		next.ServeHTTP(w, request)
	})
	res := s.meshctl(done, "uninstall --release ops/widgets --purge --yes")
	direct()
	s.expectGone("crd widgets.example.com")
	if beats.Load() < 2 || beats.Load() > 10 {
		t.Fatalf("the deletion was sent %d times", beats.Load())
	}
	s.meshctl(done, "restore --yes "+res.Backup)
	s.expectField("widget busy", ".status.beat", fmt.Sprint(beats.Load()))
}

func TestWhatExistedBeforeTheRunWinsOverWhatAppearedDuringIt(t *testing.T) {
	s := newScene(t)
	s.installIstio(stage.Istio)
	key := func(value string) string {
		return object("v1", "Secret", "istio-system/cacerts", "", "stringData: {key: "+value+"}")
	}
	s.Apply(key("original"))
	original := s.field("secret -n istio-system cacerts", ".data.key")
	const purge = "uninstall istio --purge --yes"
	s.killDuring(http.MethodDelete, "/customresourcedefinitions/", purge)
	s.Kubectl("delete secret -n istio-system cacerts --ignore-not-found")
	s.Apply(key("regenerated"))

	s.meshctl(done, "restore --yes "+s.meshctl(done, purge).Backup).
		expect(model.Warning, model.NotRestorable, "cacerts", "two of this name")
	s.expectField("secret -n istio-system cacerts", ".data.key", original)
}

func TestAccountsWithAPlatformsNamesAreTheUsersOffThatPlatform(t *testing.T) {
	s := newScene(t)
	s.InstallLinkerd(stage.Linkerd)
	names := []string{"deployer", "builder", "pipeline"}
	for _, name := range names {
		s.Apply(object("v1", "ServiceAccount", "linkerd/"+name, "", ""))
	}
	s.Kubectl("patch serviceaccount -n linkerd default -p",
		`{"metadata":{"annotations":{"kubernetes.io/description":"reader"}},"imagePullSecrets":[{"name":"quay-dockercfg-prod"}]}`)
	res := s.meshctl(refused, "uninstall --yes")
	for _, name := range names {
		res.expect(model.Blocker, model.ForeignResource, "ServiceAccount linkerd/"+name)
	}

	restore := "restore --yes " + s.meshctl(done, "uninstall --purge --yes").Backup
	s.meshctl(done, restore).expectQuiet()
	s.expectPresent("serviceaccount -n linkerd " + strings.Join(names, " "))
	s.expectField("serviceaccount -n linkerd default", ".imagePullSecrets[*].name", "quay-dockercfg-prod")
	s.expectField("serviceaccount -n linkerd default", `.metadata.annotations.kubernetes\.io/description`, "reader")
	s.meshctl(done, restore).expectNothingToDo()
}
