package snapshot

import (
	"testing"
)

func TestWhenVerifyOpensTheSideFile(t *testing.T) {
	for facts, want := range map[SideFileFacts]SideFileCheck{
		{Present: true, HasToken: true}: SideFileOpen,
		{Present: true}:                 SideFileNeedsToken,
		{HasToken: true}:                SideFileAbsent,
		{}:                              SideFileAbsent,
		{Ignore: true}:                  SideFileIgnored,
		{Ignore: true, Present: true, HasToken: true}: SideFileIgnored,
	} {
		if got := ChooseSideFileCheck(facts); got != want {
			t.Errorf("%+v: got %d, want %d", facts, got, want)
		}
	}
}
