package stage

import (
	"strings"
	"time"

	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/resource"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/jsonpath"
)

// builder is kubectl's own way to objects. Scenes apply and get so often that starting the program each time would
// take a twentieth of the tests' processor time.
func (s *Stage) builder(namespace string) *resource.Builder {
	config, err := clientcmd.LoadFromFile(s.StaffKubeconfig)
	s.Must(err)
	getter := genericclioptions.NewTestConfigFlags().
		WithClientConfig(clientcmd.NewDefaultClientConfig(*config, nil)).
		WithDiscoveryClient(memory.NewMemCacheClient(s.Client.Discovery()))
	return resource.NewBuilder(getter).Unstructured().NamespaceParam(namespace).DefaultNamespace().Flatten().
		TransformRequests(func(request *rest.Request) { request.WarningHandler(rest.NoWarnings{}) })
}

// Apply applies manifests server-side, and tries again while one lacks what a controller has yet to supply, such as its
// kind or its pod's account.
func (s *Stage) Apply(manifests ...string) {
	all := strings.Join(manifests, "\n---\n")
	for began := time.Now(); ; time.Sleep(300 * time.Millisecond) {
		err := s.builder(metav1.NamespaceDefault).ContinueOnError().Stream(strings.NewReader(all), "").Do().Visit(apply)
		if err == nil {
			break
		} else if time.Since(began) > 30*time.Second {
			s.Fail("apply: %v", err)
		}
	}
	if strings.Contains(all, "CustomResourceDefinition") {
		s.awaitKinds()
	}
}

func apply(info *resource.Info, err error) error {
	if err != nil {
		return err
	}
	body, err := runtime.Encode(unstructured.UnstructuredJSONScheme, info.Object)
	if err != nil {
		return err
	}
	_, err = resource.NewHelper(info.Client, info.Mapping).WithFieldManager("kubectl").
		WithFieldValidation(metav1.FieldValidationIgnore).
		Patch(info.Namespace, info.Name, types.ApplyPatchType, body, &metav1.PatchOptions{Force: new(true)})
	return err
}

// Get returns what "kubectl get" would print for a JSONPath. The objects are given by its words and its flags -n, -l,
// -A and --field-selector.
func (s *Stage) Get(objects, path string) (string, error) {
	flags := pflag.NewFlagSet("get", pflag.ContinueOnError)
	namespace := flags.StringP("namespace", "n", metav1.NamespaceDefault, "")
	selector := flags.StringP("selector", "l", "", "")
	fields := flags.String("field-selector", "", "")
	everywhere := flags.BoolP("all-namespaces", "A", false, "")
	s.Must(flags.Parse(strings.Fields(objects)))
	result := s.builder(*namespace).AllNamespaces(*everywhere).LabelSelectorParam(*selector).
		FieldSelectorParam(*fields).ResourceTypeOrNameArgs(true, flags.Args()...).Do()
	infos, err := result.Infos()
	if err != nil {
		return "", err
	}
	found := &unstructured.UnstructuredList{}
	for _, info := range infos {
		o := info.Object.(*unstructured.Unstructured) //nolint:forcetypeassert // The builder makes nothing else.
		found.Items = append(found.Items, *o)
	}
	content := found.UnstructuredContent()
	if result.TargetsSingleItems() && len(infos) == 1 {
		content = found.Items[0].Object
	}
	printer := jsonpath.New("path").AllowMissingKeys(true)
	s.Must(printer.Parse("{" + path + "}"))
	var text strings.Builder
	err = printer.Execute(&text, content)
	return text.String(), err
}
