package model

import "slices"

// Impact is what a run does to running pods, and to certificates.
type Impact struct {
	Restarts     []Restart           `json:"restarts"`
	Certificates []CertificateChange `json:"certificates"`
}

// Restart is a workload whose pods are replaced.
type Restart struct {
	Object Ref `json:"object"`
	Pods   int `json:"pods"`
	Times  int `json:"times"`
	// Traffic is set if its pods carry other workloads' calls, as a gateway's or a node proxy's do.
	Traffic bool `json:"traffic,omitempty"`
}

// CertificateChange is a certificate that is replaced. New is empty if somebody else is yet to make it.
type CertificateChange struct {
	Object Ref `json:"object"`
	// Role is "anchor", "issuer" or "serving".
	Role string             `json:"role"`
	Old  CertificateSummary `json:"old"`
	New  CertificateSummary `json:"new"`
}

// Then returns the impact of one change followed by another.
func (i Impact) Then(next Impact) Impact {
	return i.merge(next, func(first, second int) int { return first + second })
}

// Or returns the impact of a change of which there are two accounts, each perhaps partial.
func (i Impact) Or(other Impact) Impact {
	return i.merge(other, func(one, other int) int { return max(one, other) })
}

func (i Impact) merge(next Impact, times func(int, int) int) Impact {
	all := Impact{append([]Restart{}, i.Restarts...), append([]CertificateChange{}, i.Certificates...)}
	places := map[Key]int{}
	for at, r := range all.Restarts {
		places[r.Object.Key()] = at
	}
	for _, r := range next.Restarts {
		if at, known := places[r.Object.Key()]; known {
			all.Restarts[at].Times = times(all.Restarts[at].Times, r.Times)
		} else {
			places[r.Object.Key()], all.Restarts = len(all.Restarts), append(all.Restarts, r)
		}
	}
	for _, c := range next.Certificates {
		if at := slices.IndexFunc(all.Certificates, func(earlier CertificateChange) bool {
			return earlier.Object == c.Object && earlier.Role == c.Role && earlier.Old == c.Old
		}); at >= 0 {
			all.Certificates[at].New = c.New
		} else {
			all.Certificates = append(all.Certificates, c)
		}
	}
	return all
}

// SettingChange is a field of a live object that gets another value. Its texts are quoted, with secrets masked.
type SettingChange struct {
	Path string `json:"path"`
	Old  string `json:"old"`
	New  string `json:"new"`
	// Editor is set if the old value is a hand edit.
	Editor string `json:"editor,omitempty"`
	// ByChart is set if only the chart's new version brings the change.
	ByChart bool `json:"byChart,omitempty"`
}
