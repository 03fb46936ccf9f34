//go:build linux

package rig

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// environment is a container's variables.
type environment struct{ values map[string]string }

func (c *container) environment() (environment, error) {
	env := environment{map[string]string{
		"PATH": binaries, "HOME": "/tmp", "HOSTNAME": c.pod.Name,
		"KUBERNETES_SERVICE_HOST": loopback, "KUBERNETES_SERVICE_PORT": apiServerPort,
		// These turn off the search for a cloud's metadata server.
		"CLOUD_PLATFORM": "none", "AWS_EC2_METADATA_DISABLED": "true",
	}}
	for _, variable := range c.spec.Env {
		switch from := variable.ValueFrom; {
		case from == nil:
			env.values[variable.Name] = env.expand(variable.Value)
		case from.FieldRef != nil:
			env.values[variable.Name] = c.field(from.FieldRef.FieldPath)
		case from.ResourceFieldRef != nil:
			env.values[variable.Name] = c.limit(from.ResourceFieldRef)
		default:
			return env, fmt.Errorf("the rig cannot give variable %s its value", variable.Name)
		}
	}
	return env, nil
}

var reference = regexp.MustCompile(`\$\(\w+\)`)

func (e environment) expand(text string) string {
	return reference.ReplaceAllStringFunc(text, func(match string) string {
		if value, known := e.values[match[2:len(match)-1]]; known {
			return value
		}
		return match
	})
}

func (e environment) expandAll(texts []string) (expanded []string) {
	for _, text := range texts {
		expanded = append(expanded, e.expand(text))
	}
	return expanded
}

func (e environment) list() (pairs []string) {
	for name, value := range e.values {
		pairs = append(pairs, name+"="+value)
	}
	return pairs
}

// field answers as the downward API does.
func (c *container) field(path string) string {
	pod := c.pod
	fields := map[string]string{
		"metadata.name": pod.Name, "metadata.namespace": pod.Namespace, "metadata.uid": string(pod.UID),
		"spec.nodeName": pod.Spec.NodeName, "spec.serviceAccountName": pod.Spec.ServiceAccountName,
		"status.podIP": pod.Status.PodIP, "status.podIPs": pod.Status.PodIP, "status.hostIP": loopback,
	}
	for name, marks := range map[string]map[string]string{
		"metadata.labels": pod.Labels, "metadata.annotations": pod.Annotations,
	} {
		var lines []string
		for _, key := range slices.Sorted(maps.Keys(marks)) {
			fields[name+"['"+key+"']"] = marks[key]
			lines = append(lines, fmt.Sprintf("%s=%q", key, marks[key]))
		}
		fields[name] = strings.Join(lines, "\n")
	}
	return fields[path]
}

// allocatable stands for a limit that a container does not set.
var allocatable = corev1.ResourceList{
	corev1.ResourceCPU: resource.MustParse("2"), corev1.ResourceMemory: resource.MustParse("4Gi"),
}

func (c *container) limit(of *corev1.ResourceFieldSelector) string {
	limits := maps.Clone(allocatable)
	maps.Copy(limits, c.spec.Resources.Limits)
	limit := limits[corev1.ResourceName(strings.TrimPrefix(of.Resource, "limits."))]
	return strconv.FormatInt(limit.Value()/max(of.Divisor.Value(), 1), 10)
}
