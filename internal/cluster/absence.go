package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/meshctl/meshctl/model"
)

// IgnoreGone drops an error that says that an object, or its whole type, does not exist.
func IgnoreGone(err error) error {
	if apierrors.IsNotFound(err) || errors.As(err, new(*unservedError)) {
		return nil
	}
	return err
}

// causeOf words an error, and is never empty, which its readers would take for success.
// A proxy's refusal can come without a word.
func causeOf(err error) string {
	return cmp.Or(err.Error(), "refused without a message ("+
		cmp.Or(string(apierrors.ReasonForError(err)), "no reason")+")")
}

// doubtAbsence lets a read's "not found" stand only if the API server names what is missing, or no longer has the type.
// Anything on the way can answer 404, and callers act on an absence.
func (c *Client) doubtAbsence(ctx context.Context, r model.Resource, err error) error {
	var status apierrors.APIStatus
	if !apierrors.IsNotFound(err) || !errors.As(err, &status) {
		return err
	}
	details := status.Status().Details
	if named := details != nil && details.Name != "" && !apierrors.IsUnexpectedServerError(err); named ||
		c.unserved(ctx, r) {
		return err
	}
	return fmt.Errorf("the answer was 404, although the cluster has %s; a proxy may be in the way", r.Plural)
}

// unserved reports whether a type is a custom one, and no CRD serves it in this version.
func (c *Client) unserved(ctx context.Context, r model.Resource) bool {
	if scheme().IsGroupRegistered(r.Type.Group()) {
		return false
	}
	content, err := c.Get(ctx, model.CRDRef(r.Plural+"."+r.Type.Group()))
	if err != nil {
		return apierrors.IsNotFound(err)
	}
	o, err := Describe(content)
	return err == nil && (o.Terminating() || !o.CRD.Established || !slices.Contains(o.CRD.Served, gvr(r).Version))
}
