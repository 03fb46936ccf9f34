package gitops

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"github.com/meshctl/meshctl/internal/files"
	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/model"
)

const sourceGroup = "source.toolkit.fluxcd.io"

// maxInput is the limit on all the files together.
const maxInput = 64 * files.MiB

// Input is what some files say.
type Input struct {
	Objects []*unstructured.Unstructured
	// Roots are the folders in which a path of the repository may begin.
	Roots      []string
	byKey      map[model.Key][]*unstructured.Unstructured
	size       int
	hasContent bool
}

// Read reads files, the YAML and JSON files below folders, and standard input for "-".
func Read(paths []string, stdin io.Reader) (*Input, error) {
	in, seen := &Input{byKey: map[model.Key][]*unstructured.Unstructured{}}, map[string]bool{}
	for _, root := range paths {
		if root == "-" {
			text, err := files.Text(stdin, maxInput)
			if err == nil {
				err = in.add(string(text), false)
			}
			if err != nil {
				return nil, fmt.Errorf("standard input: %w", err)
			}
			continue
		}
		if info, err := os.Stat(root); err == nil && info.IsDir() {
			// With the separator, a link to a folder is followed.
			root = filepath.Clean(root) + string(filepath.Separator)
		}
		err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			switch found := path != root; {
			case err != nil && found:
				return err
			case found && entry.IsDir() && (strings.HasPrefix(entry.Name(), ".") || isChart(path)):
				return filepath.SkipDir
			case err == nil && entry.IsDir(), seen[filepath.Clean(path)],
				found && !slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path))):
				return nil
			}
			seen[filepath.Clean(path)] = true
			return in.addFile(path, path != root)
		})
		if err != nil {
			return nil, err
		}
		in.addRoots(root)
	}
	if in.addRoots("."); len(paths) > 0 && !in.hasContent {
		// A pipe from a command that has failed must not pass.
		return nil, errors.New("the input is empty")
	}
	return in, nil
}

func isChart(folder string) bool {
	_, err := os.Stat(filepath.Join(folder, "Chart.yaml"))
	return err == nil
}

// addRoots adds the checkout that a path lies in or, outside one, all the folders above it.
func (in *Input) addRoots(path string) {
	var above []string
	for folder, _ := filepath.Abs(path); !slices.Contains(above, folder); folder = filepath.Dir(folder) {
		if _, err := os.Stat(filepath.Join(folder, ".git")); err == nil {
			above = []string{folder}
			break
		}
		above = append(above, folder)
	}
	in.Roots = append(in.Roots, above...)
}

func (in *Input) addFile(path string, inFolder bool) error {
	text, err := files.ReadText(path, maxInput)
	if err != nil {
		return err
	} else if err := in.add(string(text), inFolder); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// add passes over a file that was only found in a folder, and that names none of the kinds which matter.
func (in *Input) add(text string, inFolder bool) error {
	in.hasContent = in.hasContent || strings.TrimSpace(text) != ""
	if in.size += len(text); in.size > maxInput {
		return fmt.Errorf("the files together are larger than the limit of %d MiB", maxInput/files.MiB)
	} else if inFolder && !slices.ContainsFunc([]string{"fluxcd.io", "argoproj.io", "ConfigMap", "Secret"},
		func(word string) bool { return strings.Contains(text, word) }) {
		return nil
	} else if err := errors.Join(files.CheckYAML(text), files.CheckAliases(text)); err != nil {
		return err
	}
	documents := utilyaml.NewYAMLReader(bufio.NewReader(strings.NewReader(text)))
	for number := 1; ; number++ {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err == nil {
			err = in.addDocument(document)
		}
		if err != nil {
			return fmt.Errorf("document %d: %w", number, err)
		}
	}
}

func (in *Input) addDocument(document []byte) error {
	encoded, err := yaml.YAMLToJSON(document)
	if err != nil {
		// The other reader's errors quote no value.
		_, explained := helm.ParseValues(string(document))
		return cmp.Or(explained, errors.New("it is not YAML"))
	} else if !bytes.HasPrefix(encoded, []byte("{")) {
		return nil
	}
	content, err := helm.DecodeValues(encoded)
	if err != nil {
		return err
	}
	objects := []any{content}
	if items, isList := content["items"].([]any); isList {
		objects = items
	}
	for _, item := range objects {
		o := &unstructured.Unstructured{}
		o.Object, _ = item.(helm.Values)
		key := apiobject.RefOf(o).Key()
		if matters(key.Type) && !slices.ContainsFunc(in.byKey[key], func(known *unstructured.Unstructured) bool {
			return reflect.DeepEqual(known, o)
		}) {
			in.Objects, in.byKey[key] = append(in.Objects, o), append(in.byKey[key], o)
		}
	}
	return nil
}

func matters(t model.Type) bool {
	return t.Group() == sourceGroup || slices.Contains([]model.Type{
		model.TypeHelmRelease, model.TypeApplication, model.TypeApplicationSet,
	}, t) || slices.Contains(holdValues, t)
}

var holdValues = []model.Type{model.TypeConfigMap, model.TypeSecret}

// Resolver works out what the objects of an input really use.
type Resolver struct {
	*Input
	// Live returns an object of the cluster, or nil if there is none.
	Live func(model.Key) (*unstructured.Unstructured, error)
	// Place returns the namespace of an object that names none, or "".
	Place func(model.Ref) string
	// Synced goes by what an Application has last deployed, and not by what it asks for.
	Synced bool
}

// Releases returns all that the input deploys with Helm, of whatever software.
func (r Resolver) Releases() (releases []*Release) {
	for _, o := range r.Objects {
		for _, release := range r.ReleasesOf(o) {
			if len(r.byKey[apiobject.RefOf(o).Key()]) > 1 {
				release.Unresolved = []string{
					"the files have it twice, as a base and its overlay do; give what " +
						"kustomize build prints",
				}
			}
			releases = append(releases, release)
		}
	}
	return releases
}

// ReleasesOf returns those of one object.
func (r Resolver) ReleasesOf(o *unstructured.Unstructured) []*Release {
	ref := apiobject.RefOf(o)
	if ref.Namespace == "" && ref.Type().Group() != sourceGroup {
		ref.Namespace = r.Place(ref)
	}
	switch ref.Type() {
	case model.TypeHelmRelease:
		return []*Release{r.helmRelease(ref, o)}
	case model.TypeApplication:
		return r.application(ref, o)
	case model.TypeApplicationSet:
		template, _, _ := unstructured.NestedMap(o.Object, "spec", "template")
		releases := r.application(ref, &unstructured.Unstructured{Object: template})
		for _, release := range releases {
			release.Unresolved = []string{
				"only its generators know its Applications; give what argocd appset " +
					"generate prints",
			}
		}
		return releases
	}
	return nil
}

// lookUp takes an object from the input, where it may leave its namespace to kustomize, or else from the cluster.
func (r Resolver) lookUp(release *Release, key model.Key) (*unstructured.Unstructured, error) {
	for _, namespace := range []string{key.Namespace, ""} {
		switch found := r.byKey[model.Key{Type: key.Type, Namespace: namespace, Name: key.Name}]; len(found) {
		case 0:
		case 1:
			release.UsesInput = true
			return found[0], nil
		default:
			return nil, errors.New("the files have it twice")
		}
	}
	return r.Live(key)
}

// decode fills in a type from an object. Its errors quote no value.
func decode[T any](o *unstructured.Unstructured) (typed T, err error) {
	encoded, err := json.Marshal(o.Object)
	if err == nil {
		err = json.Unmarshal(encoded, &typed)
	}
	if mismatch, is := errors.AsType[*json.UnmarshalTypeError](err); is {
		kind, _, _ := strings.Cut(mismatch.Value, " ")
		err = fmt.Errorf("%s must not be of type %s", mismatch.Field, kind)
	}
	return typed, err
}
