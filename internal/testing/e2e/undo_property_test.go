package e2e

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"github.com/meshctl/meshctl/model"
)

// variety is a kind, with the bodies that its objects may have. Each # in a body stands for the object's number.
type variety struct {
	apiVersion, kind, resource string
	// writtenStatus is set if the status is the user's, like the rest.
	writtenStatus bool
	bodies        []string
}

const (
	podTemplate = "template: {metadata: {labels: {app: app-#}}, spec: {" + appContainers + "}}"
	jobSpec     = "{suspend: true, template: {spec: {restartPolicy: Never, " + appContainers + "}}}"
)

var varieties = []variety{
	{
		"v1", "ConfigMap", "configmaps", false,
		[]string{"", `data: {a: "naïve <#>\n\ttext", empty: ""}`, "immutable: true\nbinaryData: {b: AAEC/w==}"},
	},
	{
		"v1", "Secret", "secrets", false, []string{
			"data: {key: AAEC/w==}", "type: example.com/own\nimmutable: true\nstringData: {n: '#'}",
		},
	},
	{
		"v1", "ServiceAccount", "serviceaccounts", false,
		[]string{"", "secrets: [{name: s-#}]\nimagePullSecrets: [{name: pull}]", "automountServiceAccountToken: false"},
	},
	{"v1", "Service", "services", false, []string{
		"spec: {clusterIP: None}", "spec: {type: NodePort, ports: [{port: 80}]}",
		"spec: {type: ExternalName, externalName: example.test}",
		"spec: {selector: {app: app-#}, sessionAffinity: ClientIP, ports: [{port: 80}]}",
		"spec: {type: LoadBalancer, externalTrafficPolicy: Local, ports: [{port: 80}]}",
	}},
	{
		"v1", "Pod", "pods", false, []string{
			"spec: {" + appContainers + "}", "spec: {automountServiceAccountToken: false, hostname: h-#, " +
				appContainers + "}",
		},
	},
	{
		"v1", "PersistentVolumeClaim", "persistentvolumeclaims", false,
		[]string{"spec: {storageClassName: none, accessModes: [ReadWriteOnce], resources: {requests: {storage: #Gi}}}"},
	},
	{"apps/v1", "Deployment", "deployments", false, []string{
		"spec: {replicas: 0, selector: {matchLabels: {app: app-#}}, " + podTemplate + "}",
		"spec: {strategy: {type: Recreate}, selector: {matchLabels: {app: app-#}}, " + podTemplate + "}",
		"spec: {paused: true, selector: {matchLabels: {app: app-#}}, " + podTemplate + "}",
	}},
	{
		"apps/v1", "StatefulSet", "statefulsets", false,
		[]string{"spec: {serviceName: s, selector: {matchLabels: {app: app-#}}, " + podTemplate + "}"},
	},
	{
		"batch/v1", "CronJob", "cronjobs", false,
		[]string{"spec: {schedule: '@yearly', suspend: true, jobTemplate: {spec: " + jobSpec + "}}"},
	},
	{"batch/v1", "Job", "jobs", false,
		[]string{"spec: {suspend: true, manualSelector: true, selector: {matchLabels: {app: app-#}}, " +
			"template: {metadata: {labels: {app: app-#}}, spec: {restartPolicy: Never, " + appContainers + "}}}"}},
	{"coordination.k8s.io/v1", "Lease", "leases", false, []string{"spec: {leaseDurationSeconds: #}"}},
	{
		"networking.k8s.io/v1", "NetworkPolicy", "networkpolicies", false,
		[]string{"spec: {podSelector: {matchLabels: {app: app-#}}, ingress: [{}]}"},
	},
	{
		"policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", false,
		[]string{"spec: {maxUnavailable: 50%, selector: {matchLabels: {app: other-#}}}"},
	},
	{
		"rbac.authorization.k8s.io/v1", "Role", "roles", false,
		[]string{"", "rules: [{apiGroups: [''], resources: [pods], verbs: [get]}]"},
	},
	{
		"example.com/v1", "Widget", "widgets", true,
		[]string{"", "spec: {big: 9007199254740993, half: 0.5, none: [], deep: [{a: {}}]}\nstatus: {phase: p-#}"},
	},
	{"example.com/v1", "Job", "jobs", true, []string{"spec: {selector: {app: app-#}}"}},
	{
		"example.com/v1", "Service", "services", true,
		[]string{"spec: {clusterIP: own-#, ports: [{nodePort: #}]}\nsecrets: [one]"},
	},
	{
		"linkerd.io/v1alpha2", "ServiceProfile", "serviceprofiles", false,
		[]string{"spec: {routes: [{name: r-#, condition: {pathRegex: /#}}]}"},
	},
}

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

// specimen is one generated object, and the last state that a watch showed before its deletion began.
type specimen struct {
	variety
	client dynamic.ResourceInterface
	name   string
	last   *unstructured.Unstructured
}

// population is the oracle. It learns all that it knows from the API server.
type population struct {
	mu      sync.Mutex
	members []*specimen
}

func (s *scene) populate(random *rand.Rand, count int) *population {
	p, client := &population{}, s.dynamic()
	for n := 1; n <= count; n++ {
		v := varieties[n%len(varieties)]
		home := pick(random, "linkerd", "linkerd-viz")
		if v.kind == "ServiceProfile" {
			home = pick(random, home, "default")
		}
		m := &specimen{variety: v, name: fmt.Sprintf("n%d.linkerd.svc.cluster.local", n)}
		if v.kind != "ServiceProfile" {
			m.name = fmt.Sprint("n", n)
		}
		metadata := pick(random, "", "labels: {tier: t-#}",
			`annotations: {example.com/note: "two\nlines", linkerd.io/inject: disabled}`)
		o := &unstructured.Unstructured{}
		s.Must(yaml.Unmarshal(
			[]byte(strings.ReplaceAll(object(v.apiVersion, v.kind, home+"/"+m.name, metadata,
				pick(random, v.bodies...)), "#", strconv.Itoa(n))), o))
		if n > 1 && random.IntN(3) == 0 {
			if owner := pick(random, p.members...).last; owner.GetNamespace() == home {
				o.SetOwnerReferences([]metav1.OwnerReference{
					{
						APIVersion: owner.GetAPIVersion(), Kind: owner.GetKind(), Name: owner.GetName(),
						UID: owner.GetUID(),
					},
				})
			}
		}
		m.client = client.Resource(schema.FromAPIVersionAndKind(v.apiVersion, v.kind).GroupVersion().
			WithResource(v.resource)).Namespace(home)
		var err error
		m.last, err = m.client.Create(s.t.Context(), o, metav1.CreateOptions{})
		s.Must(err)
		p.members = append(p.members, m)
	}
	for _, m := range p.members {
		watcher, err := m.client.Watch(s.t.Context(), metav1.ListOptions{FieldSelector: "metadata.name=" + m.name})
		s.Must(err)
		go p.observe(m, watcher)
	}
	return p
}

func (p *population) observe(m *specimen, watcher watch.Interface) {
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		o, isObject := event.Object.(*unstructured.Unstructured)
		if !isObject || event.Type == watch.Deleted || o.GetDeletionTimestamp() != nil {
			return
		}
		p.mu.Lock()
		m.last = o
		p.mu.Unlock()
	}
}

// edit changes the object that a request is about, or else any. One whose deletion has begun is left alone.
func (p *population) edit(ctx context.Context, random *rand.Rand, path string) {
	m := pick(random, p.members...)
	if i := slices.IndexFunc(p.members, func(m *specimen) bool { return strings.HasSuffix(path, "/"+m.name) }); i >= 0 {
		m = p.members[i]
	}
	field, value := []string{"metadata", "annotations", "edit"}, strconv.Itoa(random.Int())
	if m.writtenStatus {
		field = pick(random, field, []string{"status", "seen"}, []string{"spec", "size"})
	}
	if o, err := m.client.Get(ctx, m.name, metav1.GetOptions{}); err == nil && o.GetDeletionTimestamp() == nil {
		o.SetLabels(nil)
		_ = unstructured.SetNestedField(o.Object, value, field...)
		_, _ = m.client.Update(ctx, o, metav1.UpdateOptions{})
	}
}

// runAmidEdits runs a command while objects are edited, and kills it at its nth write if it gets that far.
func (s *scene) runAmidEdits(p *population, random *rand.Rand, n int, line string) *result {
	var mu sync.Mutex
	var run *running
	defer s.through(func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		if !isWrite(request) {
			next.ServeHTTP(w, request)
			return
		}
		mu.Lock()
		defer mu.Unlock()
		n--
		if n > 0 {
			if random.IntN(2) == 0 {
				p.edit(request.Context(), random, request.URL.Path)
			}
			next.ServeHTTP(w, request)
			return
		} else if n == 0 {
			// An edit to what Kubernetes collects can be saved only by a run that lives to hear of it.
			time.Sleep(300 * time.Millisecond)
			if random.IntN(2) == 0 {
				next.ServeHTTP(httptest.NewRecorder(), request)
			}
			_ = run.Process.Kill()
		}
		panic(http.ErrAbortHandler)
	})()
	mu.Lock()
	run = s.start(line, "-o", "json")
	mu.Unlock()
	return run.finish(-1, done)
}

// lasting returns the fields that a new object can share with an old one.
func (m *specimen) lasting(o *unstructured.Unstructured) map[string]any {
	o = o.DeepCopy()
	for _, field := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"} {
		unstructured.RemoveNestedField(o.Object, "metadata", field)
	}
	owners := o.GetOwnerReferences()
	for i := range owners {
		owners[i].UID = ""
	}
	o.SetOwnerReferences(owners)
	if annotations := o.GetAnnotations(); m.kind == "Deployment" {
		delete(annotations, "deployment.kubernetes.io/revision")
		o.SetAnnotations(annotations)
	}
	if !m.writtenStatus {
		delete(o.Object, "status")
	}
	return o.Object
}

// expectBack requires each object to be as it last was, and owned by what exists, unless the report names it.
func (p *population) expectBack(res *result) {
	t, uids, named := res.t, map[types.UID]bool{}, 0
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, m := range p.members {
		ref := model.Ref{APIVersion: m.apiVersion, Kind: m.kind, Namespace: m.last.GetNamespace(), Name: m.name}
		live, err := m.client.Get(t.Context(), m.name, metav1.GetOptions{})
		difference := fmt.Sprint(err)
		if err == nil {
			uids[live.GetUID()] = true
			difference = gocmp.Diff(m.lasting(m.last), m.lasting(live))
			if slices.ContainsFunc(live.GetOwnerReferences(), func(owner metav1.OwnerReference) bool {
				return !uids[owner.UID]
			}) || live.GetUID() == m.last.GetUID() {
				t.Errorf("%s was never deleted, or its owner is not there", ref)
			}
		}
		if difference == "" {
			continue
		}
		named++
		if !slices.ContainsFunc(res.Findings, func(f model.Finding) bool {
			return f.Code == model.NotRestorable && (f.Object == ref || slices.Contains(f.Related, ref))
		}) {
			t.Errorf("%s is not as it was, and the report does not name it:\n%s", ref, difference)
		}
	}
	t.Logf("%d objects, of which %d did not come back as they were", len(p.members), named)
	if named > len(p.members)/10 {
		t.Errorf("the report excuses too much:\n%s", res)
	}
}

// MESHCTL_TEST_SEEDS says how many seeds to try.
func TestPurgeAndRestoreLoseNothing(t *testing.T) {
	t.Parallel()
	seeds, err := strconv.ParseUint(cmp.Or(os.Getenv("MESHCTL_TEST_SEEDS"), "2"), 10, 32)
	if err != nil {
		t.Fatal(err)
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			s, random := newScene(t), rand.New(rand.NewPCG(seed, 0))
			s.linkerdWithViz()
			s.Apply(crd("Widget", "example.com", "", "v1"), crd("Job", "example.com", "", "v1"),
				crd("Service", "example.com", "", "v1"))
			s.Kubectl("wait --for=condition=Established crd --all")
			p := s.populate(random, 3*len(varieties))

			const purge = "uninstall linkerd --purge --yes"
			for range 2 {
				s.runAmidEdits(p, random, 5+random.IntN(60), purge)
			}
			res := s.runAmidEdits(p, random, 10_000, purge)
			s.lastBackup(res, "uninstall")
			res.expectOneBackupFile()
			s.killAt(5+random.IntN(100), random.IntN(2) == 0, "restore --yes "+res.Backup)
			p.expectBack(s.meshctl(done, "restore --yes "+res.Backup))
		})
	}
}
