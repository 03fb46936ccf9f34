package cleanup

import (
	"strconv"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/meshctl/meshctl/model"
)

// BackendState says how far a call from the API server to a Service would get.
type BackendState int

// The states of a backend, from the objects alone.
const (
	// BackendUnknown means that Services or their endpoints could not be read.
	BackendUnknown BackendState = iota
	BackendMissing
	BackendNoPort
	BackendNotReady
	BackendReady
)

// Down reports whether calls are certain to fail.
func (s BackendState) Down() bool { return s != BackendUnknown && s != BackendReady }

// StateOf judges a backend by its Service and endpoints.
func (inv *Inventory) StateOf(b model.Backend) BackendState {
	if inv.Absent(b.Key()) {
		return BackendMissing
	}
	service := inv.Get(b.Key())
	if _, unread := inv.Unread(model.TypeEndpointSlice, b.Namespace); unread || service == nil ||
		service.Service.External {
		return BackendUnknown
	}
	if inv.TargetPort(b) == "" {
		return BackendNoPort
	}
	for _, o := range inv.In(b.Namespace) {
		if o.Endpoints != nil && o.Endpoints.Ready > 0 && o.Labels["kubernetes.io/service-name"] == b.Name {
			return BackendReady
		}
	}
	return BackendNotReady
}

// PodsBehind returns the unfinished pods that a backend's Service selects.
func (inv *Inventory) PodsBehind(b model.Backend) []*model.Object {
	service := inv.Get(b.Key())
	if service == nil || len(service.Service.Selector) == 0 {
		return nil
	}
	selector := labels.SelectorFromValidatedSet(service.Service.Selector)
	var pods []*model.Object
	for _, o := range inv.In(b.Namespace) {
		if o.Pod != nil && !o.Pod.Finished && selector.Matches(labels.Set(o.Labels)) {
			pods = append(pods, o)
		}
	}
	return pods
}

// TargetPort returns the pod's port behind a backend, which is the one that a firewall must allow.
func (inv *Inventory) TargetPort(b model.Backend) string {
	service := inv.Get(b.Key())
	if service == nil {
		return ""
	}
	for _, port := range service.Service.Ports {
		if port.Port != b.Port {
			continue
		}
		for _, pod := range inv.PodsBehind(b) {
			for _, c := range pod.Pod.Containers {
				for _, named := range c.Ports {
					if named.Name == port.Target {
						return strconv.Itoa(int(named.Port))
					}
				}
			}
		}
		return port.Target
	}
	return ""
}

// BrokenAPIs returns the aggregated APIs that fail discovery, and so hold every terminating namespace.
func (inv *Inventory) BrokenAPIs() []*model.Object {
	var broken []*model.Object
	for _, o := range inv.OfType(model.TypeAPIService) {
		api := o.APIService
		if api.Backend == nil || o.Labels["kube-aggregator.kubernetes.io/automanaged"] != "" {
			continue
		}
		if !api.Available || inv.Absent(api.Backend.Key()) {
			broken = append(broken, o)
		}
	}
	return broken
}
