package program

// LacksHandler reports whether nothing that the program runs handles the signal to
// save. It is false where that cannot be seen from this node.
func (s *Stopper) LacksHandler() bool {
	if s.spec.SaveSignal() == 0 || !s.process.running() {
		return false
	}
	tree := s.system.Processes()
	survey := tree.Survey(s.spec.SaveSignal(), s.roots(tree)...)
	return len(survey.Trainers) == 0 && !survey.Remote()
}
