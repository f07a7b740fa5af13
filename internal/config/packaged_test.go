package config

import (
	"os"
	"regexp"
	"testing"
)

// An operator turns a setting on by deleting the # before it.
func TestEveryExampleInThePackagedFileIsValid(t *testing.T) {
	text, err := os.ReadFile("../../packaging/config.yaml")
	if err != nil {
		t.Fatal(err)
	}
	shown := map[string]bool{nameConfig: true}
	for _, example := range regexp.MustCompile(`(?m)^#(([a-z0-9-]+):.*)$`).FindAllStringSubmatch(string(text), -1) {
		shown[example[2]] = true
		if _, err := load(t, nil, nil, "config.yaml", example[1]); err != nil {
			t.Errorf("%s: %v", example[1], err)
		}
	}
	for _, row := range table(new(Settings)) {
		if !shown[row.name] {
			t.Errorf("the file has no example for %s", row.name)
		}
	}
}
