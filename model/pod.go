package model

import (
	"slices"
	"strings"
	"time"
)

// Pod describes a pod, or the template of one.
type Pod struct {
	Node           string
	ServiceAccount string
	HostNetwork    bool
	Ready          bool
	Finished       bool
	Failed         bool
	Started        time.Time
	Containers     []Container
	// Secrets, ConfigMaps and Claims name what the pod mounts.
	ConfigMaps []string
	Secrets    []string
	Claims     []string
	// Environment names the ConfigMaps and Secrets that its containers take whole as their variables.
	// They lie in its own namespace, which the keys leave out.
	Environment []Key
	// Unschedulable holds the scheduler's reason, if it found no node.
	Unschedulable string
}

// Container describes a container or an init container.
type Container struct {
	Name  string
	Image string
	// Anchors is the PEM text of the certificates that the container is given in its environment.
	Anchors string
	// Variables holds the names in its environment, with spaces between.
	Variables      string
	Ports          []NamedPort
	CPULimitMillis int64
	Restarts       int32
	Ready          bool
	Started        time.Time
	// Waiting says why the container does not run, such as "ImagePullBackOff: …".
	Waiting        string
	LastExitReason string
	LastExitCode   int32
	// LastStart and LastExit bound the last run that has ended.
	LastStart, LastExit time.Time
}

// HasVariable reports whether a name in the container's environment matches.
func (c Container) HasVariable(name Pattern) bool {
	return slices.ContainsFunc(strings.Fields(c.Variables), name.Matches)
}

// Crashing returns the container that has ended by itself, and keeps the pod from being ready.
func (p *Pod) Crashing() (Container, bool) {
	at := slices.IndexFunc(p.Containers, func(c Container) bool {
		// One whose last run was long has been restarted, and is unready for another reason.
		brief := c.Restarts > 0 && !c.Ready && c.LastExit.Sub(c.LastStart) < 10*time.Minute
		return !p.Ready && (brief || strings.HasPrefix(c.Waiting, "CrashLoopBackOff"))
	})
	if at < 0 {
		return Container{}, false
	}
	return p.Containers[at], true
}

// NamedPort is a container port that a Service can target by name.
type NamedPort struct {
	Name string
	Port int32
}

// Container returns the first container whose name matches one of the patterns.
func (p *Pod) Container(names []string) (Container, bool) {
	for _, c := range p.Containers {
		if slices.ContainsFunc(names, func(name string) bool { return Pattern(name).Matches(c.Name) }) {
			return c, true
		}
	}
	return Container{}, false
}

// ImageTag returns the tag of an image reference, or "" if it has only a digest.
func ImageTag(image string) string {
	image, _, _ = strings.Cut(image, "@")
	_, tag, _ := strings.Cut(image[strings.LastIndex(image, "/")+1:], ":")
	return tag
}

// Workload describes a Deployment, StatefulSet, DaemonSet, Job or CronJob.
type Workload struct {
	// Template is the pod template, shaped as a pod so that the same rules read both.
	Template *Object
	// SelectorKeys are the template's labels that cannot be removed.
	SelectorKeys []string
	// Selector picks its pods, in the form that a list takes.
	Selector string
	// Replicas is how many pods it should have.
	Replicas int32
	// Frozen says why a change of template would not replace the pods.
	Frozen string
	// HeldBack counts the pods that Frozen keeps on an earlier template.
	HeldBack int32
	// Unfinished says what the rollout still waits for.
	Unfinished string
	// Failed is set once waiting longer is pointless.
	Failed bool
}

// WorkloadOf names what made a pod, from the pod alone, so that it works after the maker is deleted.
func WorkloadOf(pod *Object) Key {
	owner, ok := pod.Controller()
	if !ok {
		return pod.Key()
	}
	key := Key{Type: owner.Type, Namespace: pod.Namespace, Name: owner.Name}
	for _, maker := range replicaSetMakers {
		if hash := pod.Labels[maker.hashLabel]; owner.Type == TypeReplicaSet && hash != "" {
			if name, found := strings.CutSuffix(owner.Name, "-"+hash); found {
				key.Type, key.Name = maker.kind, name
			}
		}
	}
	return key
}

// replicaSetMakers name each ReplicaSet after themselves and a hash, which its pods carry in a label.
var replicaSetMakers = []struct {
	kind      Type
	hashLabel string
}{{TypeDeployment, "pod-template-hash"}, {"Rollout.argoproj.io", "rollouts-pod-template-hash"}}

// Event is a warning that Kubernetes recorded about an object.
type Event struct {
	Object  Key
	UID     string
	Reason  string
	Message string
	Node    string
	Count   int32
	Last    time.Time
}
