package settings

import (
	"slices"
	"strings"

	"github.com/meshctl/meshctl/internal/rules/quirks"
	"github.com/meshctl/meshctl/model"
)

// Somebody is the editor of a field that was removed, which leaves no trace of who did it.
const Somebody = "somebody"

const (
	helmManagers model.Pattern = "*helm*|*Helm*"
	// A GitOps tool applies what a person wrote, so it is none of the controllers.
	gitOpsManagers     model.Pattern = "kustomize-controller|argocd*"
	controllerManagers model.Pattern = "*controller*|*operator*|*autoscaler*|*injector*|cert-manager*|keda*|" +
		"*eloader|kube-apiserver|" +
		"kube-scheduler|kubelet|admissionsenforcer|vpa-*|" + quirks.FieldManagers

	// controllerFields are written by controllers under any name, or change with every run.
	controllerFields model.Pattern = "*.caBundle|*.annotations.checksum/*|*.annotations.kubectl.kubernetes.io/*|" +
		"metadata.annotations.deployment.kubernetes.io/revision|" +
		"metadata.annotations.deprecated.daemonset.template.generation|" +
		"metadata.annotations.meshctl.io/*|metadata.annotations.meta.helm.sh/*"
	// installerFields say which tool installed an object, and from which chart.
	installerFields model.Pattern = "*.labels.app.kubernetes.io/managed-by|*.labels.app.kubernetes.io/instance|" +
		"*.labels.app.kubernetes.io/version|" +
		"*.labels.helm.sh/chart|*.labels.chart|*.labels.release|*.labels.heritage|*.annotations.*/created-by|" +
		"*.labels.*.toolkit.fluxcd.io/*|metadata.annotations.argocd.argoproj.io/tracking-id"
	// serverDefaults are filled in again after a write that leaves them out.
	serverDefaults model.Pattern = "*.scope=*|*.protocol=TCP|*.apiVersion=v1|*.kind=PersistentVolumeClaim|" +
		"*.expirationSeconds=3600|" +
		"*.volumeMode=Filesystem|*.status.phase=Pending|*.apiGroup=rbac.authorization.k8s.io|*.defaultMode=420|" +
		"*.divisor=0|" +
		"*.imagePullPolicy=IfNotPresent|*.selectPolicy=Max|spec.type=ClusterIP|*.service.port=443|*.nodePort=*|" +
		"spec.clusterIP=*|" +
		"*trategy.type=RollingUpdate|*.rollingUpdate.max*=25%|spec.updateStrategy.rollingUpdate.maxSurge=0|" +
		"spec.updateStrategy.rollingUpdate.maxUnavailable=1|*.rollingUpdate.partition=0"
)

func isController(manager string) bool {
	return controllerManagers.Matches(manager) && !gitOpsManagers.Matches(manager)
}

// editorOf says who made a live field differ from its manifest, or "" if the API server, admission or a controller did.
// declared says whether the manifest has the field, or the document that it is in.
func (l Live) editorOf(path string, declared bool) string {
	managers := l.managersOf(path)
	if _, present := l.Fields[path]; managers == nil && (!present || declared && len(l.managers) == 0) {
		return Somebody
	}
	for _, manager := range managers {
		// An object that was made again from a backup has one manager for its defaults and its edits alike.
		mayBeDefault := manager == l.creator && !declared && !strings.HasPrefix(manager, "kubectl")
		if !helmManagers.Matches(manager) && !isController(manager) && !mayBeDefault {
			return manager
		}
	}
	return ""
}

func (l Live) writtenByController(path string) bool {
	return slices.ContainsFunc(l.managersOf(path), func(manager string) bool {
		return manager != l.creator && isController(manager) && !helmManagers.Matches(manager)
	})
}

// Chosen reports whether somebody gave a field its value, as opposed to the API server or the scheduler.
func (l Live) Chosen(path string) bool { return l.managersOf(path) != nil }
