package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// plainName is the one spelling of a key or of a variable's name.
func plainName(key string) string { return strings.ToLower(strings.ReplaceAll(key, "_", "-")) }

// lookup finds a setting by any spelling of its name, or says what to write instead.
func lookup(key string) (setting, error) {
	name := plainName(key)
	name = cmp.Or(k3sNames[name], name)
	rows := slices.Concat(table(new(Settings)), k3sSwitches())
	if i := slices.IndexFunc(rows, func(row setting) bool { return row.name == name }); i >= 0 {
		return rows[i], nil
	}
	if advice := adviceForK3s(name); advice != "" {
		return setting{}, fmt.Errorf("%s is a setting of k3s; %s", name, advice)
	}
	if advice := adviceForEtcd(name); advice != "" {
		return setting{}, fmt.Errorf("%s is a setting of etcd itself; %s", name, advice)
	}
	// What is not even shaped like a name may be a secret on the wrong line.
	if len(key) > 40 || strings.ContainsAny(key, ":= ") {
		return setting{}, errors.New("unknown setting; each line must have the form `name: value`")
	}
	nearest := slices.MinFunc(rows, func(a, b setting) int { return distance(name, a.name) - distance(name, b.name) })
	if isSlip(name, nearest.name) {
		return setting{}, fmt.Errorf("unknown setting %q; the nearest is %q", key, nearest.name)
	}
	return setting{}, fmt.Errorf("unknown setting %q; `supervisor server --help` lists them all", key)
}

// isSlip reports whether a typing mistake could have made one name of the other. To
// suggest a name that is merely the least distant would mislead.
func isSlip(typed, meant string) bool {
	return distance(typed, meant) <= min(2, len(meant)/3)
}

// distance counts the single-letter edits between two words.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}

// adviceForVariable says what to use in place of one of etcd's or k3s's variables.
// For any other it says nothing.
func adviceForVariable(name string) string {
	if key, found := strings.CutPrefix(name, "ETCD_"); found {
		return adviceForEtcd(plainName(key))
	}
	key, found := strings.CutPrefix(name, "K3S_")
	if !found {
		return ""
	}
	if key == "URL" {
		key = "SERVER"
	}
	if row, err := lookup(key); err == nil {
		return "set " + row.name + ", or the variable " + envPrefix + strings.ToUpper(strings.ReplaceAll(row.name, "-", "_"))
	}
	return ""
}
