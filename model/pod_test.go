package model

import "testing"

func TestWorkloadOfAPod(t *testing.T) {
	for want, c := range map[string]struct {
		owner Owner
		hash  string
	}{
		"Pod shop/pod":        {},
		"StatefulSet shop/db": {owner: Owner{Type: TypeStatefulSet, Name: "db", Controller: true}},
		"ReplicaSet shop/a-1": {owner: Owner{Type: TypeReplicaSet, Name: "a-1", Controller: true}},
		"Deployment shop/web": {Owner{Type: TypeReplicaSet, Name: "web-1", Controller: true}, "pod-template-hash"},
		"Rollout shop/web": {
			Owner{Type: TypeReplicaSet, Name: "web-1", Controller: true}, "rollouts-pod-template-hash",
		},
	} {
		pod := &Object{Ref: Ref{APIVersion: "v1", Kind: "Pod", Namespace: "shop", Name: "pod"}}
		pod.Owners, pod.Labels = []Owner{c.owner}, map[string]string{c.hash: "1"}
		if got := WorkloadOf(pod); got.String() != want || got.Type.RunsPods() == (got.Type.Group() == "argoproj.io") {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestImageTag(t *testing.T) {
	for image, want := range map[string]string{
		"proxy:1.2": "1.2", "host:5000/proxy": "", "host:5000/proxy:1.2@sha256:ab": "1.2", "proxy@sha256:ab": "",
	} {
		pod := Pod{Containers: []Container{{Name: "app"}, {Name: "proxy", Image: image}}}
		if c, _ := pod.Container([]string{"proxy"}); ImageTag(c.Image) != want {
			t.Errorf("%s: got %q", image, ImageTag(c.Image))
		}
	}
}

func TestBackendsOfARegistration(t *testing.T) {
	b := &Backend{Namespace: "shop", Name: "api"}
	for _, c := range []struct {
		o    Object
		want int
	}{
		{Object{APIService: &APIService{}}, 0}, {Object{APIService: &APIService{Backend: b}}, 1},
		{Object{CRD: &CRD{Conversion: b}}, 1}, {Object{Webhooks: []Webhook{{Backend: b}, {}, {Backend: b}}}, 2},
	} {
		if got := c.o.Backends(); len(got) != c.want || c.want > 0 && got[0].Key().String() != "Service shop/api" {
			t.Errorf("%+v: got %v", c.o, got)
		}
	}
}
