package foresight

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
	meshconfig "istio.io/api/mesh/v1alpha1"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/internal/rules/facts"
	"github.com/meshctl/meshctl/model"
)

// firstUntyped is the first version of Istio that is newer than the linked istio.io/api.
const firstUntyped = "1.31.0-0"

// fault is something in a mesh's configuration that istiod would not read.
type fault struct {
	path, cause string
	// unknown is set for a name that a newer version may have, and retired for one that an older version had.
	unknown, retired bool
}

// meshConfig judges the configuration that the run writes, by the types that istiod reads it with.
func (c Change) meshConfig() (findings model.Findings) {
	place := c.Before.Facts.MeshConfig
	newer := checks.AtLeast(c.After.Profile, c.After.Version, firstUntyped)
	if place == nil {
		return nil
	}
	var already []fault
	for _, o := range place.Objects(c.Before.Snapshot) {
		if c.Before.OfPlanes(o) {
			already = append(already, faultsAt(*place, o)...)
		}
	}
	for _, o := range c.Coming {
		if !place.Selects(o) {
			continue
		}
		for _, fault := range faultsAt(*place, o) {
			f := model.Finding{
				Code: model.ConfigInvalid, Severity: model.Warning, Object: o.Ref,
				Message: fmt.Sprintf("meshConfig.%s %s", fault.path, fault.cause),
			}.Advised("Correct it in the control plane's values.")
			if fault.unknown && newer {
				f.Message += " Istio " + c.After.Version + " is newer than the types that meshctl has."
			} else if !fault.retired && !slices.Contains(already, fault) {
				f.Severity = model.Blocker
				f = f.Offering(model.Allow(model.ConfigInvalid, "go on regardless"))
			}
			findings = append(findings, f)
		}
	}
	return findings
}

func faultsAt(place facts.Place, o *model.Object) (faults []fault) {
	for _, field := range place.In(facts.Root(o)) {
		document, _ := field.Document().Value.(map[string]any)
		faults = append(faults, faultsIn(document)...)
	}
	return faults
}

func faultsIn(document map[string]any) (faults []fault) {
	descriptor := (&meshconfig.MeshConfig{}).ProtoReflect().Descriptor()
	for _, key := range slices.Sorted(maps.Keys(document)) {
		one := map[string]any{key: document[key]}
		found := misnamed(descriptor, one, "")
		// The type's own reader is istiod's. Its errors quote values, which may be secret.
		if text, err := json.Marshal(one); len(found) == 0 &&
			(err != nil || json.Unmarshal(text, &meshconfig.MeshConfig{}) != nil) {
			found = []fault{{path: key,
				cause: "has a value of the wrong type, so istiod cannot read its configuration."}}
		}
		faults = append(faults, found...)
	}
	return faults
}

// misnamed finds the keys and the constants that a message's type lacks. istiod passes over such a key in silence.
func misnamed(message protoreflect.MessageDescriptor, content map[string]any, prefix string) (faults []fault) {
	if strings.HasPrefix(string(message.FullName()), "google.protobuf.") {
		return nil
	}
	var names []string
	for i := range message.Fields().Len() {
		names = append(names, message.Fields().Get(i).JSONName())
	}
	for _, key := range slices.Sorted(maps.Keys(content)) {
		field := message.Fields().ByJSONName(key)
		if field == nil {
			field = message.Fields().ByName(protoreflect.Name(key))
		}
		switch {
		case content[key] == nil:
		case field != nil:
			faults = append(faults, misnamedBelow(field, facts.Field{Path: prefix + key, Value: content[key]})...)
		case isReserved(message, key):
			faults = append(faults, fault{path: prefix + key, cause: "is retired, and has no effect.", retired: true})
		default:
			faults = append(faults, fault{
				path: prefix + key, unknown: true,
				cause: "is no setting of Istio's, so it has no effect." + prose.DidYouMean(key, names),
			})
		}
	}
	return faults
}

func isReserved(message protoreflect.MessageDescriptor, key string) bool {
	for i := range message.ReservedNames().Len() {
		if strings.EqualFold(strings.ReplaceAll(string(message.ReservedNames().Get(i)), "_", ""), key) {
			return true
		}
	}
	return false
}

func misnamedBelow(field protoreflect.FieldDescriptor, value facts.Field) (faults []fault) {
	items := ""
	if field.IsMap() {
		field, items = field.MapValue(), "*"
	}
	for _, item := range value.All(items) {
		switch content := item.Value.(type) {
		case map[string]any:
			if field.Message() != nil {
				faults = append(faults, misnamed(field.Message(), content, item.Path+".")...)
			}
		case string:
			if field.Enum() == nil || field.Enum().Values().ByName(protoreflect.Name(content)) != nil {
				continue
			}
			var valid []string
			for i := range field.Enum().Values().Len() {
				valid = append(valid, string(field.Enum().Values().Get(i).Name()))
			}
			faults = append(faults, fault{path: item.Path, unknown: true, cause: fmt.Sprintf(
				"is %.40q, which istiod cannot read. It takes %s.", content, prose.Some(valid, len(valid)))})
		}
	}
	return faults
}
