package config

import (
	"maps"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// AddLocationFlags defines the two flags that every command takes: --config and --data-dir.
func AddLocationFlags(flags *pflag.FlagSet) {
	for _, row := range locationRows(new(Settings)) {
		defineFlag(flags, row.name, row)
	}
}

// AddFlags defines a flag for every other setting, and a hidden one for each name of k3s.
func AddFlags(flags *pflag.FlagSet) {
	for _, row := range table(new(Settings)) {
		if row.name != nameConfig && row.name != nameDataDir {
			defineFlag(flags, row.name, row)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(k3sNames)) {
		defineFlag(flags, name, rowOf(name)).Hidden = true
	}
	for _, row := range k3sSwitches() {
		defineFlag(flags, row.name, row).Hidden = true
	}
}

// AddCommandFlags is AddFlags for a command that may have to do the daemon's work while
// that is down. Help shows only the settings that begin with one of the prefixes.
func AddCommandFlags(flags *pflag.FlagSet, shownPrefixes ...string) {
	AddFlags(flags)
	flags.VisitAll(func(flag *pflag.Flag) {
		_, isSetting := flag.Value.(*flagText)
		flag.Hidden = isSetting && !hasAnyPrefix(flag.Name, shownPrefixes)
	})
}

// Given reports whether the command line has a flag that begins with one of the prefixes.
// A flag of k3s counts under our name for it.
func Given(flags *pflag.FlagSet, prefixes ...string) bool {
	given := false
	flags.Visit(func(flag *pflag.Flag) {
		if hasAnyPrefix(ourName(flag.Name), prefixes) {
			given = true
		}
	})
	return given
}

func hasAnyPrefix(name string, prefixes []string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

func defineFlag(flags *pflag.FlagSet, name string, row setting) *pflag.Flag {
	flag := flags.VarPF(&flagText{shape: row.shape}, name, "", row.help)
	flag.DefValue = row.defaultText
	if row.shape == boolean {
		flag.NoOptDefVal = "true"
	}
	return flag
}

// addFlag takes one flag from the command line, if it is a setting.
func (l *loader) addFlag(flag *pflag.Flag) {
	text, isSetting := flag.Value.(*flagText)
	if !isSetting {
		return
	}
	row := rowOf(flag.Name)
	l.entries[row.name] = entry{values: splitValues(row, text.values...), where: "--" + flag.Name, rank: fromFlag}
}

// flagText is the pflag.Value of a setting. It only collects text, so that a bad value on
// the command line is reported like a bad value anywhere else.
type flagText struct {
	shape  shape
	values []string
}

func (f *flagText) String() string { return strings.Join(f.values, ",") }

func (f *flagText) Type() string {
	if f.shape == boolean {
		return "bool"
	}
	return "string"
}

// Set adds a value to a list, and replaces the value of any other setting.
func (f *flagText) Set(text string) error {
	if f.shape == scalar || f.shape == boolean {
		f.values = nil
	}
	f.values = append(f.values, text)
	return nil
}
