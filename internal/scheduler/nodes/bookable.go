package nodes

// Labels returns those of a node, which the caller must not change.
func (s *Set) Labels(name string) map[string]string {
	if n := s.byName[name]; n != nil && n.object != nil {
		return n.object.Labels
	}
	return nil
}

// OutOfService returns the nodes that are cordoned or cannot be reached.
func (s *Set) OutOfService() map[string]bool {
	names := map[string]bool{}
	for name, n := range s.byName {
		if s.Unreachable(name) || n.object.Spec.Unschedulable {
			names[name] = true
		}
	}
	return names
}
