package joinflow

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
)

const voter = `{"format":1,"nodeID":"n","name":"a","phase":"voter","neverFound":true,"clusterID":"c1","memberID":"a1"`

func TestBadRecordsAreRefused(t *testing.T) {
	if _, err := ParseStateFile([]byte(voter + `,"addedLater":1}`)); err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{
		"", "{}", "null", voter, voter + `,"memberID":"0"}`, voter + `,"phase":"boss"}`, voter + `,"neverFound":false}`, voter + `,"name":"a b"}`,
		voter + `,"phase":"founding"}`, voter + `,"intent":"x"}`, voter + `,"setAside":{"name":"x"}}`, voter + `,"phase":"joining","setAside":{"name":"../x"}}`,
	} {
		if _, err := ParseStateFile([]byte(text)); err == nil || errors.Is(err, ErrNewerFormat) {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func FuzzRecord(f *testing.F) {
	f.Add([]byte(voter + `,"members":[{"memberID":"a1","name":"a"}],"nodeIP":"::1"}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		record, err := ParseStateFile(text)
		if err != nil {
			return
		}
		saved, err := json.Marshal(record)
		if again, err2 := ParseStateFile(saved); err == nil && (err2 != nil || again.MemberID != record.MemberID || again.Phase != record.Phase) {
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
	for part, want := range map[string]int{"18446744073709551615": 1, "east": 1, "renamed": 1, "gone": 0, "leave": 0, "root": 0} {
		if strings.Count(string(text), part) != want {
			t.Errorf("%q is not %d times in %s", part, want, text)
		}
	}

	plain, _ := json.MarshalIndent(r, "", "  ")
	if again, _ := r.Encode(plain); string(again) != string(plain)+"\n" {
		t.Errorf("without unknown fields the text is %s", again)
	}
}
