package migrate

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/meshctl/meshctl/internal/rules/facts"
	"github.com/meshctl/meshctl/model"
)

// annotated are the kinds on which people write a mesh's settings.
var annotated = []model.Type{
	model.TypeNamespace, model.TypeDeployment, model.TypeStatefulSet, model.TypeDaemonSet, model.TypeCronJob,
	model.TypeService, "HTTPRoute.gateway.networking.k8s.io", "GRPCRoute.gateway.networking.k8s.io",
}

// lapsing names each setting that is an annotation of the old mesh, and that lacks its equivalent in the new.
func (m Move) lapsing(namespaces []string) (findings model.Findings) {
	for _, o := range m.Inv.OfType(annotated...) {
		annotations, namespace := o.Annotations, o.Namespace
		if o.Workload != nil {
			annotations = o.Workload.Template.Annotations
		} else if o.Type() == model.TypeNamespace {
			namespace = o.Name
		}
		if !slices.Contains(namespaces, namespace) || m.From.PartOf(m.Inv, o) != nil {
			continue
		}
		for _, key := range slices.Sorted(maps.Keys(annotations)) {
			at := slices.IndexFunc(m.From.Facts.Annotations,
				func(a facts.Annotation) bool { return a.Key.Matches(key) })
			if at < 0 || m.From.Facts.Annotations[at].Purpose == "" {
				continue
			}
			setting := m.From.Facts.Annotations[at]
			if equivalent := m.equivalent(setting); equivalent == "" || annotations[equivalent] == "" {
				findings = append(findings, m.lapses(o, key, setting, equivalent))
			}
		}
	}
	return findings
}

// equivalent returns the one annotation with which the new mesh does the same, or "".
func (m Move) equivalent(setting facts.Annotation) string {
	for _, other := range m.To.Facts.Annotations {
		if !m.To.Ambient && other.Purpose == setting.Purpose && !strings.ContainsAny(string(other.Key), "*|") {
			return string(other.Key)
		}
	}
	return ""
}

func (m Move) lapses(o *model.Object, key string, setting facts.Annotation, equivalent string) model.Finding {
	message := fmt.Sprintf("%s has the annotation %s, for %s, which %s does not read.", o.Ref, key, setting.Purpose,
		m.To.Name())
	advice := "No annotation there does the same. Make sure that you can do without it, or give it another form."
	if equivalent != "" {
		message, advice = message+" Its equivalent is "+equivalent+".", "Add that to the pod template first."
	}
	f := untranslated(o.Ref, message, advice)
	if !setting.Traffic {
		f.Severity = model.Warning
		return f.Offering()
	}
	return f
}
