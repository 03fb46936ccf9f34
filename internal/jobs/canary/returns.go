package canary

import (
	"encoding/json"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/jobs"
	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/model"
)

// own reports whether the job made a revision. Without its record, it is known by the new control plane's first.
func (j Job) own(s Snapshot, r Revision) bool {
	if next := Plane(s.Mesh, j.To); next != nil && next.Release != nil && r.Job != "" {
		if kept := s.History[next.Release.Path()]; len(kept) > 0 && kept[0].Job == r.Job {
			return true
		}
	}
	return r.Job != "" && r.Job == s.ID
}

// Origin returns a release's last good revision from before the canary had a part in it, be that meshctl's or one
// begun by hand. Its number is 0 if the release came later.
func (j Job) Origin(s Snapshot, part *cleanup.Part) Revision {
	revisions, old := s.History[part.Release.Path()], Plane(s.Mesh, j.From)
	if first := slices.IndexFunc(revisions, func(r Revision) bool { return j.own(s, r) }); first >= 0 {
		revisions = revisions[:first]
	}
	for _, r := range slices.Backward(revisions) {
		moved := r.AppVersion == j.Version && old != nil && j.Version != old.Deployed() ||
			r.Values[s.rules().Value] == j.To
		if !moved && !r.Failed() {
			return r
		}
	}
	return Revision{}
}

// destination returns the revision that a release returns to. Its number is 0 if the release stays as it is.
func (j Job) destination(s Snapshot, part *cleanup.Part) Revision {
	revisions := s.History[part.Release.Path()]
	at := slices.IndexFunc(revisions, func(r Revision) bool { return r.Number == j.Returns[part.Release.Path()] })
	switch {
	case j.Back && part.Role() != model.RoleCRDs:
		return j.Origin(s, part)
	case j.Back || at < 0:
		return Revision{}
	}
	return revisions[at]
}

// returners are the target, and the other parts with some roles.
func (j Job) returners(s Snapshot, roles ...model.ComponentRole) []*cleanup.Part {
	_, target := j.planes(s)
	return slices.DeleteFunc(s.parts(roles...), func(part *cleanup.Part) bool {
		return !j.Returning() || part.Role() == model.RoleControlPlane && part != target
	})
}

// unreturned says why the first release with one of some roles is not at its destination, or returns "".
func (j Job) unreturned(s Snapshot, roles ...model.ComponentRole) string {
	for _, part := range j.returners(s, roles...) {
		to, revisions := j.destination(s, part), s.History[part.Release.Path()]
		newest := part.Release.Records[len(part.Release.Records)-1]
		if to.Number == 0 && part.Role() == model.RoleCRDs && (!part.Release.Pending() || model.JobOf(newest) != s.ID) {
			continue
		} else if why := s.unsettled(part); why != "" {
			return why
		} else if to.Number > 0 && revisions[len(revisions)-1].Digest != to.Digest {
			return fmt.Sprintf("release %s is not as in its revision %d", part.Release.Path(), to.Number)
		}
	}
	return ""
}

// giveBack returns the target, and the releases with some roles, to their destinations.
func (j Job) giveBack(s Snapshot, name string, roles ...model.ComponentRole) jobs.Phase {
	p := j.phase(s, name)
	source, target := j.planes(s)
	p.Deployment = &jobs.Deployment{Stored: true}
	if !j.Back {
		p.Deployment.State = j.State
	}
	for _, part := range slices.Backward(j.returners(s, append(roles, model.RoleControlPlane)...)) {
		release := jobs.Release{Part: part, Returns: j.destination(s, part).Number}
		if part == target && source != nil {
			release.TakesFrom = source.Release
		}
		p.Deployment.Releases = append(p.Deployment.Releases, release)
	}
	return p
}

func (j Job) returnTags(s Snapshot) []jobs.Phase {
	if j.untagged(s) == "" && j.unreturned(s, append(agentRoles, model.RoleControlPlane)...) == "" {
		return nil
	}
	p := j.giveBack(s, "tags", agentRoles...)
	p.First = j.handOver(s)
	return []jobs.Phase{p}
}

func (j Job) returnGateways(s Snapshot) []jobs.Phase {
	if j.unreturned(s, model.RoleGateway) == "" {
		return nil
	}
	return []jobs.Phase{j.giveBack(s, "gateways", model.RoleGateway)}
}

// The keys of the Secret in which a control plane keeps its predecessor.
const recordKey, revisionKey, jobKey = "record", "revision", "job"

// PredecessorOf names the Secret with the release record of the control plane that one has replaced.
func PredecessorOf(plane *cleanup.Part) model.Ref {
	return apiobject.CoreRef("Secret", plane.Namespace, plane.Name+"-predecessor")
}

// ReadPredecessor returns the record in that Secret, its control plane's revision, and the ID of the canary.
func ReadPredecessor(
	secret *unstructured.Unstructured,
) (record *unstructured.Unstructured, revision, job string, err error) {
	data, record := apiobject.Data(secret), &unstructured.Unstructured{}
	if err := json.Unmarshal(data[recordKey], record); err != nil {
		return nil, "", "", fmt.Errorf("%s is damaged", apiobject.RefOf(secret))
	}
	return record, string(data[revisionKey]), string(data[jobKey]), nil
}

// keepPredecessor stores the old release's record with the new control plane as its owner, so that both go together.
func (j Job) keepPredecessor(s Snapshot, plane *cleanup.Part) []jobs.Phase {
	at := slices.IndexFunc(plane.Objects, func(o *model.Object) bool { return o.Type() == model.TypeDeployment })
	if at < 0 {
		return nil
	}
	owner, holder := plane.Objects[at], s.Inv.Get(PredecessorOf(plane).Key())
	if holder == nil {
		holder = &model.Object{Ref: PredecessorOf(plane)}
	}
	p := j.phase(s, "keep")
	p.First = jobs.Edit("it keeps revision "+j.From+" for a rollback", func(o *unstructured.Unstructured) error {
		o.SetOwnerReferences([]metav1.OwnerReference{
			{APIVersion: owner.APIVersion, Kind: owner.Kind, Name: owner.Name, UID: types.UID(owner.UID)},
		})
		return apiobject.SetData(o, map[string][]byte{
			recordKey: jobs.Encode(s.Predecessor), revisionKey: []byte(j.From), jobKey: []byte(s.ID),
		})
	}, holder)
	return []jobs.Phase{p}
}

// reinstall brings a predecessor back from its record, serving nothing until the move.
func (j Job) reinstall(s Snapshot) []jobs.Phase {
	_, target := j.planes(s)
	if target == nil {
		p := j.phase(s, "record")
		p.First = []jobs.Step{jobs.Create("it is the record that revision "+j.To+" was retired with",
			func(o *unstructured.Unstructured) error {
				o.Object = s.Predecessor.DeepCopy().Object
				return nil
			}, apiobject.RefOf(s.Predecessor))}
		return []jobs.Phase{p}
	}
	amending, deploying := j.phase(s, "stand aside"), j.phase(s, "release")
	if target.Release.Status == "deployed" {
		amending.First = []jobs.Step{standAside(target, s.rules())}
	}
	deploying.Deployment = &jobs.Deployment{Stored: true, Releases: []jobs.Release{{Part: target}}}
	return []jobs.Phase{amending, deploying}
}

// Unrecorded blocks a rollback if the revision that it would bring back is there already, with no job under way.
func Unrecorded(m *cleanup.Mesh, revision string) model.Finding {
	return jobs.Blocker(model.JobInProgress, model.Ref{},
		"Revision "+revision+" is back beside its successor, and no run record says how far its rollback has got.",
		"Take that back, and then roll back afresh:", "meshctl", "upgrade", m.Profile.Name, "--canary", "--abort",
		"--revision", revision)
}
