package config

import (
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
	flags.Visit(func(flag *pflag.Flag) { given = given || hasPrefix(flag.Name, prefixes) })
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
	for _, s := range table(new(Settings)) {
		if wanted(s.name) {
			flag := flags.VarPF(&flagText{shape: s.shape}, s.name, "", s.help)
			if flag.DefValue = s.fallback; s.shape == boolean {
				flag.NoOptDefVal = "true"
			}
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
