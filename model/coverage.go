package model

import (
	"slices"
	"sync/atomic"
)

// coverage is what a narrow look left out.
type coverage struct {
	skipped map[Type]bool
	// namespaces, unless nil, are the only ones whose content was read.
	namespaces  []string
	overreached atomic.Bool
}

// Narrow records that the look left out some types and, unless namespaces is nil, the content of all others.
func (s *Snapshot) Narrow(skipped []Type, namespaces []string) {
	if len(skipped) == 0 && namespaces == nil {
		return
	}
	s.coverage = &coverage{skipped: map[Type]bool{}, namespaces: namespaces}
	for _, t := range skipped {
		s.coverage.skipped[t] = true
	}
}

// Overreached reports whether a rule has asked for the objects of a type that the look left out.
// What the rule concluded from their absence is void.
func (s *Snapshot) Overreached() bool { return s.coverage != nil && s.coverage.overreached.Load() }

func (s *Snapshot) covers(t Type, namespace string) bool {
	c := s.coverage
	if c == nil {
		return true
	}
	inReach := c.namespaces == nil || !s.Resources[t].Namespaced || slices.Contains(c.namespaces, namespace)
	return inReach && !c.skipped[t]
}
