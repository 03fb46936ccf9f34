package e2e

import (
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/model"
)

// inPod makes the next runs those of a pod: with its token where the kubelet mounts one, and with no kubeconfig.
func (s *scene) inPod(namespace, prefix string) {
	pod, folder := s.pods(namespace, prefix)[0], s.t.TempDir()
	token := s.Kubectl("create token --bound-object-kind=Pod -n "+namespace, pod.Spec.ServiceAccountName,
		"--bound-object-name="+pod.Name)
	s.Must(os.WriteFile(filepath.Join(folder, "token"), []byte(strings.TrimSpace(token)), 0o600))
	s.Must(os.WriteFile(filepath.Join(folder, "ca.crt"), s.Config.CAData, 0o600))
	// The mount exists only for the one process.
	s.launcher = []string{"unshare", "--map-root-user", "--mount", "sh", "-c", `mount -t tmpfs none /var/run &&
		mkdir -p /var/run/secrets/kubernetes.io && ln -s "$0" /var/run/secrets/kubernetes.io/serviceaccount && exec "$@"`, folder}
	if out, err := exec.Command(s.launcher[0], append(s.launcher[1:], "true")...).CombinedOutput(); err != nil {
		s.t.Skipf("the token's path is fixed, so this needs Linux's user namespaces: %v: %s", err, out)
	}
	server, err := url.Parse(s.Config.Host)
	s.Must(err)
	s.env = append(s.env, "KUBECONFIG=", "KUBERNETES_SERVICE_HOST="+server.Hostname(), "KUBERNETES_SERVICE_PORT="+server.Port())
}

func TestExampleJobsRoleSufficesInAPod(t *testing.T) {
	s := newScene(t)
	s.GatewayAPI()
	examples := filepath.Join(stage.Root(), "docs", "examples")
	s.Kubectl("apply -f", filepath.Join(examples, "runner-rbac.yaml"))
	s.Kubectl("label namespace meshctl pod-security.kubernetes.io/enforce=restricted")
	expectLacks(t, s.Kubectl("apply --dry-run=server --warnings-as-errors -f", filepath.Join(examples, "job.yaml")), "Warning")
	s.Kubectl("label namespace meshctl pod-security.kubernetes.io/enforce-")
	s.Apply(deployment("meshctl/runner", ""))
	s.Kubectl("set serviceaccount -n meshctl deployment runner meshctl")
	s.Settle()
	s.inPod("meshctl", "runner")
	kept := " --yes --backup-dir " + t.TempDir()

	s.meshctl(done, "install linkerd --with viz --yes"+s.from(stage.LinkerdOld)).expect(model.Warning, model.EphemeralBackup)
	s.Kubectl("annotate namespace meshctl linkerd.io/inject=enabled")
	s.Apply(namespace("shop", "annotations: {linkerd.io/inject: enabled}"), deployment("shop/web", ""))
	s.Settle()
	own, web := s.pods("meshctl", "runner")[0].UID, s.pods("shop", "web")[0].UID
	s.meshctl(done, "upgrade --restart"+kept+s.from(stage.Linkerd)).expectCount(model.EphemeralBackup, 0)
	if s.pods("meshctl", "runner")[0].UID != own || s.pods("shop", "web")[0].UID == web {
		t.Fatal("the restart should pass over the run's own pod, and no other")
	}
	s.meshctl(done, "rotate anchor"+kept)
	removed := s.meshctl(done, "uninstall --purge"+kept)
	s.meshctl(done, "restore"+kept, removed.Backup)
	s.meshctl(done, "install istio"+kept+s.from(stage.Istio))
	s.meshctl(done, "uninstall istio"+kept)

	s.Apply(object("v1", "ServiceAccount", "linkerd/runner", "", ""), deployment("linkerd/runner", ""))
	s.Kubectl("set serviceaccount -n linkerd deployment runner runner")
	s.Kubectl("create clusterrolebinding inside --clusterrole=meshctl-runner --serviceaccount=linkerd:runner")
	s.Settle()
	s.inPod("linkerd", "runner")
	s.meshctl(refused, "uninstall linkerd --purge"+kept).expect(model.Blocker, model.OwnPod)
}
