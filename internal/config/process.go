package config

import (
	"regexp"
	"strings"

	"github.com/spf13/pflag"
)

const envPrefix = "ETCD_SUPERVISOR_"

// readProcess collects the variables and the flags.
func readProcess(flags *pflag.FlagSet, environ []string) *reading {
	r := &reading{entries: entries{}}
	for _, variable := range environ {
		name, text, _ := strings.Cut(variable, "=")
		r.addVariable(name, text)
	}
	flags.Visit(func(flag *pflag.Flag) {
		if text, ok := flag.Value.(*flagText); ok {
			row, _ := lookup(flag.Name)
			r.entries[row.name] = entry{values: split(row, text.values...), where: "--" + flag.Name, rank: fromFlag}
		}
	})
	return r
}

func (r *reading) addVariable(name, text string) {
	key, ours := strings.CutPrefix(name, envPrefix)
	if !ours {
		if advice := adviceForVariable(name); advice != "" && text != "" {
			r.ignored = append(r.ignored, "the variable "+name+" has no effect: "+advice)
		}
		return
	}
	if isServiceLink(name, text) {
		return
	}
	row, err := lookup(key)
	if err != nil {
		r.faults.add(name, err)
		return
	}
	if values := split(row, text); len(values) > 0 {
		r.entries[row.name] = entry{values: values, where: name, rank: fromEnv}
	}
}

var (
	serviceLinkName  = regexp.MustCompile(`_(SERVICE_HOST|SERVICE_PORT(_.+)?|PORT_\d+_(TCP|UDP|SCTP)(_PROTO|_PORT|_ADDR)?)$`)
	serviceLinkValue = regexp.MustCompile(`^(tcp|udp|sctp)://`)
)

// isServiceLink reports whether Kubernetes has set a variable, as it does in every
// pod beside a Service whose name begins with etcd-supervisor. Some of these have
// the name of one of our ports, and differ only by their value.
func isServiceLink(name, text string) bool {
	return serviceLinkName.MatchString(name) || strings.HasSuffix(name, "_PORT") && serviceLinkValue.MatchString(text)
}
