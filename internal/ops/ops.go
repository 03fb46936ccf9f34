// Package ops has a file for each operation. It says what to observe, and which stage comes next.
package ops

import (
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"sync"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/input"
	"github.com/meshctl/meshctl/internal/jobs/rotate"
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

// Shared is what the copies of an operation on several clusters must agree on.
type Shared struct {
	rotations rotate.Fleet
	mu        sync.Mutex
	files     givenFiles
}

// Join makes an operation one of them. It reports whether all must be planned once, and Settle called, before a plan
// counts.
func (s *Shared) Join(op run.Operation) bool {
	r, rotates := op.(*Rotate)
	if rotates {
		s.mu.Lock()
		defer s.mu.Unlock()
		if r.wereRead {
			s.files = r.givenFiles
		}
		r.fleet, r.givenFiles = &s.rotations, s.files
	}
	return rotates
}

// Settle decides among the clusters of some contexts, once all have been planned.
func (s *Shared) Settle(contexts []string) error { return s.rotations.Settle(contexts) }

// HandsOut reports whether a cluster is to get something that only this run has. Each such cluster must store that
// before any is changed, since none may hold another's.
func (s *Shared) HandsOut(context string) bool { return s.rotations.HandsOut(context) }

// Open makes an operation begin with OpeningPhase.
func Open(op run.Operation) {
	if r, rotates := op.(*Rotate); rotates {
		r.opening = true
	}
}
