package joinflow

import (
	"encoding/json"
	"errors"
	"testing"
)

const voter = `{"format":1,"nodeID":"n","name":"a","phase":"voter","neverFound":true,"clusterID":"c1","memberID":"a1"`

func TestBadRecordsAreRefused(t *testing.T) {
	if _, err := ParseRecord([]byte(voter + `,"addedLater":1}`)); err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{
		"", "{}", "null", voter, voter + `,"memberID":"0"}`, voter + `,"phase":"boss"}`, voter + `,"neverFound":false}`, voter + `,"name":"a b"}`,
		voter + `,"phase":"founding"}`, voter + `,"intent":"x"}`, voter + `,"setAside":{"name":"x"}}`, voter + `,"phase":"joining","setAside":{"name":"../x"}}`,
	} {
		if _, err := ParseRecord([]byte(text)); err == nil || errors.Is(err, ErrNewerFormat) {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func FuzzRecord(f *testing.F) {
	f.Add([]byte(voter + `,"members":[{"memberID":"a1","name":"a"}],"nodeIP":"::1"}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		record, err := ParseRecord(text)
		if err != nil {
			return
		}
		saved, err := json.Marshal(record)
		if again, err2 := ParseRecord(saved); err == nil && (err2 != nil || again.MemberID != record.MemberID || again.Phase != record.Phase) {
			t.Fatalf("%s does not survive a save: %v", text, err2)
		}
	})
}
