package config

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// AddFlags defines the daemon's flags, less those of AddLocationFlags.
func AddFlags(flags *pflag.FlagSet) {
	addFlags(flags, func(name string) bool { return name != nameConfig && name != nameDataDir })
}

// AddCommandFlags defines the daemon's flags for a command that may stand in for
// it. Help shows only those that begin with one of the prefixes.
func AddCommandFlags(flags *pflag.FlagSet, shown ...string) {
	AddFlags(flags)
	flags.VisitAll(func(flag *pflag.Flag) {
		_, setting := flag.Value.(*flagText)
		flag.Hidden = setting && !hasPrefix(flag.Name, shown)
	})
}

// Given reports whether the command line has a flag that begins with a prefix.
func Given(flags *pflag.FlagSet, prefixes ...string) (given bool) {
	flags.Visit(func(flag *pflag.Flag) { given = given || hasPrefix(cmp.Or(k3sNames[flag.Name], flag.Name), prefixes) })
	return given
}

func hasPrefix(name string, prefixes []string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// AddLocationFlags defines the two flags that every command takes.
func AddLocationFlags(flags *pflag.FlagSet) {
	addFlags(flags, func(name string) bool { return name == nameConfig || name == nameDataDir })
}

// Flags only collect text, so that a bad value is a settings error like any other.
func addFlags(flags *pflag.FlagSet, wanted func(string) bool) {
	add := func(name string, row setting) *pflag.Flag {
		flag := flags.VarPF(&flagText{shape: row.shape}, name, "", row.help)
		flag.DefValue = row.fallback
		if row.shape == boolean {
			flag.NoOptDefVal = "true"
		}
		return flag
	}
	for _, row := range table(new(Settings)) {
		if wanted(row.name) {
			add(row.name, row)
		}
	}
	for _, name := range append(slices.Collect(maps.Keys(k3sNames)), k3sNoSnapshots, k3sUseS3, k3sPlainHTTP) {
		if row, _ := lookup(name); wanted(row.name) {
			add(name, row).Hidden = true
		}
	}
}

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

func (f *flagText) Set(text string) error {
	if f.shape != list {
		f.values = nil
	}
	f.values = append(f.values, text)
	return nil
}
