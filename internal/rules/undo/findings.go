package undo

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/internal/rules/settings"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

func notKept(ref model.Ref, severity model.Severity, why string) model.Finding {
	f := checks.NotRestorable(&model.Object{Ref: ref}, why, "")[0]
	f.Severity = severity
	return f
}

// Prepare returns a saved object as it is to be written, and says what of it does not come back.
// uidNow returns the UID that an owner has now, or "".
func Prepare(
	saved *unstructured.Unstructured, ownStatus bool, uidNow func(model.Key) string,
) (*unstructured.Unstructured, model.Findings) {
	ref, o := apiobject.RefOf(saved), Restorable(saved, ownStatus)
	var findings model.Findings
	if saved.GetDeletionTimestamp() != nil && len(saved.GetFinalizers()) > 0 {
		why := "it was being deleted, and comes back without the finalizers " + prose.Some(saved.GetFinalizers(), 5)
		findings = append(findings, notKept(ref, model.Info, why))
	}
	if IsAccountToken(saved) {
		const why = "it comes back with a new token, since the old one ended with its account"
		findings = append(findings, notKept(ref, model.Info, why))
	}
	var owners []metav1.OwnerReference
	for _, owner := range o.GetOwnerReferences() {
		t := model.Ref{APIVersion: owner.APIVersion, Kind: owner.Kind}.Type()
		beside := uidNow(model.Key{Type: t, Namespace: ref.Namespace, Name: owner.Name})
		owner.UID = types.UID(cmp.Or(beside, uidNow(model.Key{Type: t, Name: owner.Name})))
		if owner.UID == "" {
			why := "it comes back without its owner " + owner.Kind + " " + owner.Name
			findings = append(findings, notKept(ref, model.Warning, why))
			continue
		}
		owners = append(owners, owner)
	}
	o.SetOwnerReferences(owners)
	return o, findings
}

// MayBind reports whether a volume is there or comes back, and is not another claim's.
func MayBind(inv *cleanup.Inventory, volume model.Key, saved bool, claim model.Key) bool {
	if live := inv.Get(volume); live != nil {
		return live.Volume.Claim.Name == "" || live.Volume.Claim.Key() == claim
	}
	return saved || !inv.Absent(volume)
}

// LostFields reports what the API server or admission did not keep of an object as it was written.
// saved is called only if something was lost, since parsing it again would slow a large restore.
func LostFields(saved func() *unstructured.Unstructured, wanted, written *unstructured.Unstructured) model.Findings {
	lost := settings.Flatten(wanted).Missing(settings.Flatten(written))
	if status, kept := wanted.Object["status"]; kept && !reflect.DeepEqual(status, written.Object["status"]) {
		lost = append(lost, "status")
	}
	if len(lost) == 0 {
		return nil
	}
	ref, was := apiobject.RefOf(wanted), settings.NewLive(saved())
	severity := model.Warning
	// An address that was assigned once is assigned again. Without managed fields, nothing says that it was.
	if ref.Type() == model.TypeService && was.Chosen("spec.type") && !slices.ContainsFunc(lost, was.Chosen) {
		severity = model.Info
	}
	for i, path := range lost {
		// An item of a list, or a line of a document, is content, and can be secret.
		lost[i], _, _ = strings.Cut(path, "[")
	}
	why := "it came back with other values for " + prose.Some(slices.Compact(lost), 10)
	return model.Findings{notKept(ref, severity, why)}
}

// MissingJournal warns that part of a backup is in a file that is not there.
func MissingJournal(journal string) model.Finding {
	return model.Finding{
		Code: model.NotRestorable, Severity: model.Warning,
		Message: "The run that made this backup was killed, and what it saved along the way is in " + journal +
			", which is missing.",
	}.Advised("Put that file beside the backup.")
}

// Unrestored reports an object that did not come back.
func Unrestored(ref model.Ref, why string) model.Finding {
	f := model.Finding{
		Code: model.MissingObject, Severity: model.Error, Object: ref,
		Message: fmt.Sprintf("%s did not come back: %s.", ref, strings.TrimSuffix(why, ".")),
	}
	if checks.Refused(why) {
		f.Code = model.AdmissionRefused
	}
	ignore := prose.Command("--ignore", ref.Kind+"/"+ref.Name)
	return f.Advised("Remove the cause and run the command again, or leave it out with " + ignore + ".")
}

// HeldBack reports an object that was not tried, since a step that it needs has failed.
func HeldBack(ref model.Ref, failure string) model.Finding {
	f := Unrestored(ref, "it needs what failed in the step "+failure)
	f.Code = model.MissingObject
	return f.Advised("Remove that cause, and run the command again.")
}

// Judge returns the warnings and errors after a restore, and counts the errors that are its own: those about what was
// healthy when it was saved, and about what it created and is gone again.
func Judge(
	inv *cleanup.Inventory, health model.Findings, created []plan.Step, healthy []model.Target,
) (findings model.Findings, faults int) {
	for _, f := range health {
		if f.Severity != model.Info {
			findings = append(findings, f)
		}
		isSubject := func(t model.Target) bool { return t.Key() == f.Object.Key() }
		if f.Severity == model.Error && slices.ContainsFunc(healthy, isSubject) {
			faults++
		}
	}
	for _, step := range created {
		// A pod or a Job may have run to its end.
		if key := step.Object.Key(); !key.Type.RunsPods() && inv.Absent(key) {
			findings = append(findings, Unrestored(step.Object, "it was created, and something has deleted it again"))
			faults++
		}
	}
	return findings, faults
}

// Rotation refuses the backup of one. Its objects would come back in one step, which running proxies do not follow.
func Rotation() model.Finding {
	return model.Finding{
		Code: model.TrustAnchorChange, Severity: model.Blocker,
		Message: "This is the backup of a rotation. Restoring it would change the issuer under running proxies, " +
			"which would then distrust each other.",
	}.Advised("Rotate back instead: take the earlier certificates and the issuer's key from the backup's Secrets and " +
		"ConfigMaps, and give them to meshctl rotate with --anchor-cert, --issuer-cert and --issuer-key.")
}
