package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// normalName turns a YAML key, or the end of a variable's name, into the table's spelling.
func normalName(key string) string { return strings.ToLower(strings.ReplaceAll(key, "_", "-")) }

// ourName translates a name of k3s. It returns any other name as it is.
func ourName(name string) string {
	if ours, found := k3sNames[name]; found {
		return ours
	}
	return name
}

// allRows returns every row that a name can refer to. They are for look-ups, not for parsing.
func allRows() []setting { return slices.Concat(table(new(Settings)), k3sSwitches()) }

// findSetting finds a setting by any spelling of its name.
func findSetting(key string) (row setting, known bool) {
	name := ourName(normalName(key))
	for _, row := range allRows() {
		if row.name == name {
			return row, true
		}
	}
	return setting{}, false
}

// rowOf is findSetting for a name that this package has defined itself.
func rowOf(name string) setting {
	row, _ := findSetting(name)
	return row
}

// maxNameLength is more than the length of any name that someone could have meant.
const maxNameLength = 40

// explainUnknown returns the fault for a key that is no setting. It says what to write instead.
func explainUnknown(key string, etcd Etcd) error {
	name := normalName(key)
	if advice := adviceForK3s(name); advice != "" {
		return fmt.Errorf("%s is a setting of k3s; %s", name, advice)
	}
	if advice := adviceForEtcd(name, etcd); advice != "" {
		return fmt.Errorf("%s is a setting of etcd itself; %s", name, advice)
	}
	// A key that does not look like a name may be a secret on the wrong line, so it is not quoted.
	if len(key) > maxNameLength || strings.ContainsAny(key, ":= ") {
		return errors.New("unknown setting; each line must have the form `name: value`")
	}

	var names []string
	for _, row := range allRows() {
		names = append(names, row.name)
	}
	if nearest, found := NearestName(name, names); found {
		return fmt.Errorf("unknown setting %q; the nearest is %q", key, nearest)
	}
	return fmt.Errorf("unknown setting %q; `supervisor server --help` lists them all", key)
}

// NearestName returns the name that was probably meant. It finds one only if a typing
// mistake explains the difference, since the least distant of unrelated names would mislead.
func NearestName(typed string, names []string) (nearest string, found bool) {
	if len(names) == 0 {
		return "", false
	}
	nearest = slices.MinFunc(names, func(a, b string) int { return editDistance(typed, a) - editDistance(typed, b) })
	allowedEdits := min(2, len(nearest)/3)
	return nearest, editDistance(typed, nearest) <= allowedEdits
}

// editDistance counts the letters that must be inserted, deleted or replaced to make b of a.
func editDistance(a, b string) int {
	// previous[j] is the distance between the part of a that is done, and b[:j].
	previous := make([]int, len(b)+1)
	current := make([]int, len(b)+1)
	for j := range previous {
		previous[j] = j
	}
	for i := range len(a) {
		current[0] = i + 1
		for j := range len(b) {
			replace := previous[j]
			if a[i] != b[j] {
				replace++
			}
			current[j+1] = min(replace, current[j]+1, previous[j+1]+1)
		}
		copy(previous, current)
	}
	return previous[len(b)]
}
