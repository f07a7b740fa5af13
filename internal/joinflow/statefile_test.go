package joinflow

import (
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
)

const voter = `{"format":1,"nodeID":"n","name":"a","phase":"voter","neverFound":true,"clusterID":"c1","memberID":"a1"`

func TestBadStateFilesAreRefused(t *testing.T) {
	if _, err := ParseStateFile([]byte(voter + `,"addedLater":1}`)); err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{
		"",
		"{}",
		"null",
		voter,
		voter + `,"memberID":"0"}`,
		voter + `,"phase":"boss"}`,
		voter + `,"neverFound":false}`,
		voter + `,"name":"a b"}`,
		voter + `,"phase":"founding"}`,
		voter + `,"intent":"x"}`,
		voter + `,"setAside":{"name":"x"}}`,
		voter + `,"phase":"joining","setAside":{"name":"../x"}}`,
	} {
		if _, err := ParseStateFile([]byte(text)); err == nil || errors.Is(err, ErrNewerFormat) {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func FuzzStateFile(f *testing.F) {
	f.Add([]byte(voter + `,"members":[{"memberID":"a1","name":"a"}],"nodeIP":"::1"}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		record, err := ParseStateFile(text)
		if err != nil {
			return
		}
		saved, err := json.Marshal(record)
		again, err2 := ParseStateFile(saved)
		if err == nil && (err2 != nil || again.MemberID != record.MemberID || again.Phase != record.Phase) {
			t.Fatalf("%s does not survive a save: %v", text, err2)
		}
	})
}

func TestUnknownFieldsOutlastASave(t *testing.T) {
	const previous = `{"format": 1, "nodeID": "n", "name": "a", "phase": "discovering", "intent": "leave", "Actor": "root",
		"spec": {"generation": 18446744073709551615},
		"members": [{"memberID": "1", "name": "a", "zone": "gone"}, {"memberID": "2", "name": "b", "zone": "east"}]}`
	r, err := ParseStateFile([]byte(previous))
	if err != nil {
		t.Fatal(err)
	}
	r.Intent, r.Actor = "", ""
	r.Members = cluster.Members{{ID: 2, Name: "renamed"}, {ID: 3, Name: "c"}}
	text, err := r.Encode([]byte(previous))
	if err != nil {
		t.Fatal(err)
	}
	for part, want := range map[string]int{
		"18446744073709551615": 1, "east": 1, "renamed": 1, "gone": 0, "leave": 0, "root": 0,
	} {
		if strings.Count(string(text), part) != want {
			t.Errorf("%q is not %d times in %s", part, want, text)
		}
	}

	plain, _ := json.MarshalIndent(r, "", "  ")
	if again, _ := r.Encode(plain); string(again) != string(plain)+"\n" {
		t.Errorf("without unknown fields the text is %s", again)
	}
}

// Earlier releases kept every field in every phase, and left some behind.
func TestLeftOverFieldsAreDropped(t *testing.T) {
	const leftOver = `,"formerMemberID":"f","rolledBack":"x","makeCAs":true,"voterSince":"2026-01-02T03:04:05Z"}`
	for phase, want := range map[cluster.Phase]Stage{
		cluster.PhaseDiscovering: Discovering{MustNotFound: true},
		cluster.PhaseJoining:     Joining{Place: Place{ClusterID: 0xc1, MemberID: 0xa1}, Former: 0xf},
		cluster.PhaseRemoved:     Removed{Place: Place{ClusterID: 0xc1, MemberID: 0xa1}, MustNotFound: true},
	} {
		file, err := ParseStateFile([]byte(voter + `,"phase":"` + string(phase) + `"` + leftOver))
		if err != nil {
			t.Fatal(err)
		}
		if got := file.decode(address{}).Stage; !reflect.DeepEqual(got, want) {
			t.Errorf("%s is read as %+v", phase, got)
		}
	}
}
