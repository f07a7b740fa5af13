package snapshot

// SideFileCheck is what `snapshot verify` does about a snapshot's side file.
type SideFileCheck int

const (
	// SideFileOpen has the token open it.
	SideFileOpen SideFileCheck = iota
	// SideFileAbsent means that the snapshot has none.
	SideFileAbsent
	// SideFileIgnored means that the operator has asked to leave it out.
	SideFileIgnored
	// SideFileNeedsToken leaves it closed, because no token was given.
	SideFileNeedsToken
)

// SideFileFacts are what ChooseSideFileCheck goes by.
type SideFileFacts struct {
	Present  bool
	Ignore   bool
	HasToken bool
}

// ChooseSideFileCheck decides whether the side file is opened. A missing token is no
// failure, so that a backup's data can be checked on a machine that holds no secret.
func ChooseSideFileCheck(facts SideFileFacts) SideFileCheck {
	switch {
	case facts.Ignore:
		return SideFileIgnored
	case !facts.Present:
		return SideFileAbsent
	case !facts.HasToken:
		return SideFileNeedsToken
	}
	return SideFileOpen
}
