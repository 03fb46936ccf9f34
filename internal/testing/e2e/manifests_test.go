package e2e

import (
	"fmt"
	"strings"
)

// object writes a manifest. path is "namespace/name" or a name; metadata and rest are fields in flow style.
func object(apiVersion, kind, path, metadata, rest string) string {
	namespace, name, namespaced := strings.Cut(path, "/")
	identity := fmt.Sprintf("namespace: %s, name: %q", namespace, name)
	if !namespaced {
		identity = fmt.Sprintf("name: %q", path)
	}
	return fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {%s, %s}\n%s\n", apiVersion, kind, identity, metadata, rest)
}

func namespace(name, metadata string) string { return object("v1", "Namespace", name, metadata, "") }

func configMap(path, metadata string) string { return object("v1", "ConfigMap", path, metadata, "") }

func secret(path, metadata string) string {
	return object("v1", "Secret", path, metadata, "stringData: {value: PRIVATE KEY}")
}

func lease(path string) string { return object("coordination.k8s.io/v1", "Lease", path, "", "") }

func widget(path, metadata string) string {
	return object("example.com/v1", "Widget", path, metadata, "")
}

func baseName(path string) string { return path[strings.Index(path, "/")+1:] }

const appContainers = "containers: [{name: app, image: example.test/app:1}]"

// workload writes a Deployment, StatefulSet or DaemonSet.
// The arguments after path are fields in flow style, each ending in a comma.
func workload(kind, path, spec, podLabels, podAnnotations string) string {
	return object("apps/v1", kind, path, "", fmt.Sprintf(
		"spec: {%s selector: {matchLabels: {app: %s}}, template: {metadata: {labels: {%s app: %[2]s}, annotations: "+
			"{%[4]s}}, spec: {%s}}}",
		spec, baseName(path), podLabels, podAnnotations, appContainers))
}

func deployment(path, podAnnotations string) string {
	return workload("Deployment", path, "", "", podAnnotations)
}

func pod(path, metadata, spec string) string {
	return object("v1", "Pod", path, metadata, "spec: {"+spec+" "+appContainers+"}")
}

// service selects the workload of its own name.
func service(path, metadata string) string {
	return object("v1", "Service", path, metadata,
		"spec: {selector: {app: "+baseName(path)+"}, ports: [{port: 443, targetPort: 9443}]}")
}

func backend(path string) string {
	namespace, name, _ := strings.Cut(path, "/")
	return "{namespace: " + namespace + ", name: " + name + "}"
}

func apiService(group, servicePath string) string {
	return object("apiregistration.k8s.io/v1", "APIService", "v1."+group, "", fmt.Sprintf(
		"spec: {group: %s, version: v1, groupPriorityMinimum: 100, versionPriority: 100, insecureSkipTLSVerify: "+
			"true, service: %s}", group, backend(servicePath)))
}

// hook writes one entry of a webhook configuration. more holds further fields, each ending in a comma.
func hook(name, servicePath, operations, resources, more string) string {
	return fmt.Sprintf(
		`{name: %s.example.com, %s admissionReviewVersions: [v1], sideEffects: None, clientConfig: {service: %s},
  rules: [{apiGroups: ["*"], apiVersions: ["*"], operations: [%s], resources: [%s]}]}`,
		name, more, backend(servicePath), operations, resources)
}

func validators(name string, hooks ...string) string {
	return object("admissionregistration.k8s.io/v1",
		"ValidatingWebhookConfiguration", name, "", "webhooks: ["+strings.Join(hooks, ",\n  ")+"]")
}

// crd writes a namespaced CRD whose first version is the stored one. more holds further fields of the spec.
func crd(kind, group, more string, versions ...string) string {
	for i, version := range versions {
		versions[i] = fmt.Sprintf("{name: %s, served: true, storage: %t, schema: {openAPIV3Schema: {type: "+
			"object, x-kubernetes-preserve-unknown-fields: true}}}", version, i == 0)
	}
	plural := strings.ToLower(kind) + "s"
	return object("apiextensions.k8s.io/v1", "CustomResourceDefinition", plural+"."+group, "", fmt.Sprintf(
		"spec: {%s group: %s, scope: Namespaced, names: {kind: %s, plural: %s}, versions: [%s]}",
		more, group, kind, plural, strings.Join(versions, ", ")))
}

func conversionThrough(servicePath string) string {
	return "conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {service: " +
		backend(servicePath) + "}}},"
}

func serviceProfile(path string) string {
	return object("linkerd.io/v1alpha2", "ServiceProfile", path, "", "spec: {routes: []}")
}

// boundClaim writes a claim and the volume that it is bound to.
func boundClaim(path, reclaimPolicy string) string {
	const common = "storageClassName: '', accessModes: [ReadWriteOnce]"
	name := baseName(path)
	return object("v1", "PersistentVolume", name, "",
		fmt.Sprintf("spec: {%s, capacity: {storage: 1Gi}, persistentVolumeReclaimPolicy: %s, csi: {driver: "+
			"example.test, volumeHandle: %s}}", common, reclaimPolicy, name)) +
		"---\n" + object("v1", "PersistentVolumeClaim", path, "",
		fmt.Sprintf("spec: {%s, volumeName: %s, resources: {requests: {storage: 1Gi}}}", common, name))
}

const (
	injectLinkerd = "linkerd.io/inject: enabled,"
	held          = "finalizers: [example.com/cleanup]"
)

// warning writes an event that the kubelet might have recorded about a pod just now.
func warning(podPath, reason, message string, count int) string {
	namespace, name, _ := strings.Cut(podPath, "/")
	return object("v1", "Event", podPath+"."+strings.ToLower(reason), "", fmt.Sprintf(
		"type: Warning\nreason: %s\nmessage: %q\ncount: %d\nsource: {host: node}\ninvolvedObject: {apiVersion: "+
			"v1, kind: Pod, namespace: %s, name: %s}",
		reason, message, count, namespace, name))
}
