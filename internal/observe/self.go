package observe

import (
	"cmp"
	"os"

	"github.com/meshctl/meshctl/internal/rules/self"
)

// OwnPod asks the mounted token first, since a pod with a kubeconfig of its own can still be in the cluster.
func (o *Observer) OwnPod() self.Pod {
	hostname, _ := os.Hostname()
	mounted, given := o.Client.Tokens()
	return cmp.Or(self.FromToken(mounted, hostname), self.FromToken(given, ""))
}
