// Package ops has a file for each operation. It says what to observe, and which stage comes next.
package ops

import (
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strings"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/input"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/internal/run"
	"github.com/meshctl/meshctl/internal/store"
	"github.com/meshctl/meshctl/model"
)

// kinds holds, by the key that a saved plan files a request under, what makes an empty one.
var kinds = map[string]func() run.Operation{}

// register lets a saved plan hold an operation.
//
//nolint:unparam // The result lets the call stand at the top level of a file.
func register(empty func() run.Operation) struct{} {
	kinds[empty().Kind()] = empty
	return struct{}{}
}

// pinner is an operation whose request can leave the mesh unnamed.
type pinner interface {
	// pin names the mesh that a plan was made for, which need no longer be the only one installed.
	pin(mesh string)
}

// InTurns is an operation that changes some clusters of a fleet only once it has finished on others.
type InTurns interface {
	// Turn places the cluster that the operation was planned for, which has some more contexts. Lower is earlier,
	// and a way back counts down from zero.
	Turn(aliases []string) (int, model.Findings)
}

// Load returns the operation that a saved plan was made for.
func Load(saved *store.Plan) (run.Operation, error) {
	for kind, request := range saved.Request {
		if kinds[kind] == nil || len(saved.Request) > 1 {
			break
		}
		op := kinds[kind]()
		if err := json.Unmarshal(request, op); err != nil {
			return nil, input.Badf("the plan is malformed: %w", err)
		}
		if p, pins := op.(pinner); pins {
			mesh, _, _ := strings.Cut(saved.Plan.Subject, " ")
			p.pin(mesh)
		}
		return op, nil
	}
	return nil, input.Badf("the plan asks for no known operation")
}

// knownMesh accepts the name of a mesh that has a profile, or "".
func knownMesh(e *run.Engine, name string) error {
	_, err := e.Profile(name)
	return err
}

func namespaceExists(inv *cleanup.Inventory, name string) error {
	if name == "" || !inv.Absent(model.NamespaceRef(name).Key()) {
		return nil
	}
	var names []string
	for _, ns := range inv.OfType(model.TypeNamespace) {
		names = append(names, ns.Name)
	}
	return input.Bad(errors.New(prose.Unknown("namespace", name, names)))
}

// Copy returns an operation with the same request, for another cluster. The original must only have been prepared.
func Copy(op run.Operation) run.Operation {
	fresh := kinds[op.Kind()]()
	reflect.ValueOf(fresh).Elem().Set(reflect.ValueOf(op).Elem())
	return fresh
}

// findForJob returns the mesh that a staged job is on, or else a refusal or an error.
func findForJob(now *run.Situation, name string) (*cleanup.Mesh, *run.Stage, error) {
	if unseen := unseenInstalls(now.Inv); len(unseen) > 0 {
		return nil, now.Refuse("Make a change to a mesh", unseen...), nil
	}
	m, err := now.FindMesh(now.View, name)
	if m == nil && err == nil {
		err = input.Badf("no control plane of a mesh is installed")
	}
	return withoutUninstalled(m), nil, err
}

// withoutUninstalled leaves out the releases of which Helm has kept only the history. The mesh may be nil.
func withoutUninstalled(m *cleanup.Mesh) *cleanup.Mesh {
	if m != nil {
		m.Parts = slices.DeleteFunc(slices.Clone(m.Parts), func(p *cleanup.Part) bool {
			return p.Release != nil && p.Release.Status == "uninstalled"
		})
	}
	return m
}
