package rotate

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/identity"
	"github.com/meshctl/meshctl/internal/input"
	"github.com/meshctl/meshctl/internal/jobs"
	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/internal/rules/certmanager"
	"github.com/meshctl/meshctl/model"
)

const (
	// SecretName is that of the Secret, beside the control plane, that holds a job under jobKey.
	SecretName = "meshctl-rotation"
	jobKey     = "job.json"
)

// Request is what the operator has asked for.
type Request struct {
	What  string
	Abort bool
	Until string
	Given identity.Pair
	// Validity, unless zero, is how long a generated issuer lasts.
	Validity time.Duration
	// CSRFile is where a signing request is to go, and CSRText what is there.
	CSRFile, CSRText string
	// Opening is set for the run that only stores the job, before any cluster of a fleet is changed.
	Opening bool
}

// Snapshot is what a rotation sees of a cluster.
type Snapshot struct {
	Request
	Inv   *cleanup.Inventory
	Mesh  *cleanup.Mesh
	Home  string
	Live  Live
	Chain certmanager.Chain
	// SwitchesOff is set if a control plane lacks a setting without which a second anchor would be ignored.
	SwitchesOff bool
	// Stored is the job as its Secret has held it since StoredAt. It has no format version if there is none.
	Stored   Job
	StoredAt time.Time
	// Spare is the content of the Secret of that name.
	Spare map[string][]byte
	// Record is the run record, if there is one.
	Record model.Ref
	Share  Share
}

// Secret names the job's.
func (s Snapshot) Secret() model.Ref { return apiobject.CoreRef("Secret", s.Home, SecretName) }

// ReadIdentity takes the part of a snapshot that does not depend on a job.
func ReadIdentity(inv *cleanup.Inventory, m *cleanup.Mesh, home string, read certmanager.Reader) Snapshot {
	s, holders := Snapshot{Inv: inv, Mesh: m, Home: home}, Holders{}
	for _, place := range Places(m.Profile, home) {
		holders[place.Key()] = read(place)
	}
	s.Live = holders.Read(m.Profile, home)
	s.Chain = certmanager.Follow(inv, read, inv.Get(s.Live.IssuerRef.Key()), inv.Get(s.Live.AnchorRef.Key()))
	if s.usesExtraAnchors() {
		s.Live.Own, s.Live.Anchor = s.Live.Anchor, s.withExtraAnchors(read)
	}
	return s
}

// Read takes the rest of a snapshot.
func (s *Snapshot) Read(read certmanager.Reader) error {
	for _, plane := range s.Mesh.ControlPlanes() {
		for _, o := range switchHolders(s.Mesh.Profile, plane) {
			if live := read(o.Ref); live != nil {
				on := live.DeepCopy()
				s.SwitchesOff = s.SwitchesOff || TurnOn(s.Mesh.Profile, plane.Revision)(on) != nil ||
					!reflect.DeepEqual(on, live)
			}
		}
	}
	if s.Chain.CA != nil {
		s.Spare = apiobject.Data(read(spareBeside(s.Chain.CA)))
	}
	held := read(s.Secret())
	if held == nil {
		return nil
	}
	if json.Unmarshal(apiobject.Data(held)[jobKey], &s.Stored) != nil || s.Stored.FormatVersion < firstVersion ||
		s.Stored.FormatVersion > latestVersion {
		return fmt.Errorf("%s is damaged, or from a newer meshctl", s.Secret())
	}
	s.StoredAt = held.GetCreationTimestamp().Time
	for _, entry := range held.GetManagedFields() {
		if entry.Time != nil && entry.Time.After(s.StoredAt) {
			s.StoredAt = entry.Time.Time
		}
	}
	return nil
}

// switchHolders returns the objects of a control plane in which the profile's switches end up.
func switchHolders(profile *model.Profile, plane *cleanup.Part) []*model.Object {
	return slices.DeleteFunc(slices.Clone(plane.Objects), func(o *model.Object) bool {
		return !slices.ContainsFunc(profile.Rotation.Switches, func(s model.Switch) bool {
			return s.Variable != "" && o.Type() == model.TypeDeployment && profile.Rotation.Signers.Matches(o.Name) ||
				holds(profile, plane, s, o.Ref)
		})
	})
}

// holds reports whether an object is the ConfigMap of a control plane in which a value ends up.
func holds(profile *model.Profile, plane *cleanup.Part, s model.Switch, ref model.Ref) bool {
	return s.ConfigMap != "" && ref.Type() == model.TypeConfigMap &&
		ref.Name == profile.Revisions.Qualify(s.ConfigMap, plane.Revision)
}

func configMapsOf(plane *cleanup.Part) []*model.Object {
	return slices.DeleteFunc(slices.Clone(plane.Objects), func(o *model.Object) bool {
		return o.Type() != model.TypeConfigMap
	})
}

// Home returns the namespace that has a mesh's identity. recorded is the one in which a job began, if one has.
func Home(m *cleanup.Mesh, recorded string) (string, error) {
	planes, profile := m.ControlPlanes(), m.Profile
	switch {
	case len(planes) == 0 && recorded != "":
		return recorded, nil
	case len(planes) == 0:
		return "", input.Badf("no control plane of %s is installed", profile.Name)
	case slices.ContainsFunc(planes, func(p *cleanup.Part) bool { return p.Namespace != planes[0].Namespace }):
		return "", input.Badf("%s has control planes in several namespaces, each with an identity of its own, which "+
			"meshctl cannot rotate apart", profile.Name)
	case profile.Rotation == nil || profile.Rotation.Refusal != "" || len(Places(profile, "")) == 0:
		reason := cmp.Or(cmp.Or(profile.Rotation, &model.Rotation{}).Refusal,
			"The profile of "+profile.Name+" does not say how its identity is rotated.")
		return "", jobs.Obstacle{Finding: jobs.Blocker(model.MissingPrerequisite,
			model.NamespaceRef(planes[0].Namespace),
			reason, "Follow the vendor's own procedure.")}
	}
	return planes[0].Namespace, nil
}
