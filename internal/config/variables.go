package config

import (
	"regexp"
	"strings"
)

const envPrefix = "ETCD_SUPERVISOR_"

// variableFor returns the name of the variable for a setting.
func variableFor(name string) string {
	return envPrefix + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
}

// addVariable takes one variable of the environment. An empty one counts as not set.
func (l *loader) addVariable(name, text string) {
	key, isOurs := strings.CutPrefix(name, envPrefix)
	if !isOurs {
		l.warnOfForeignVariable(name, text)
		return
	}
	if isServiceLink(name, text) {
		return
	}
	row, known := findSetting(key)
	if !known {
		l.faults.add(name, explainUnknown(key, l.etcd))
		return
	}
	if values := splitValues(row, text); len(values) > 0 {
		l.entries[row.name] = entry{values: values, where: name, rank: fromVariable}
	}
}

// warnOfForeignVariable warns of a variable of etcd or k3s. Someone who comes from either
// may believe that it still has an effect.
func (l *loader) warnOfForeignVariable(name, text string) {
	advice := adviceForVariable(name, l.etcd)
	if advice != "" && text != "" {
		l.ignored = append(l.ignored, "the variable "+name+" has no effect: "+advice)
	}
}

// adviceForVariable says what to use in place of one of etcd's or k3s's variables.
// For any other variable it returns "".
func adviceForVariable(name string, etcd Etcd) string {
	if key, found := strings.CutPrefix(name, "ETCD_"); found {
		return adviceForEtcd(normalName(key), etcd)
	}
	key, found := strings.CutPrefix(name, "K3S_")
	if !found {
		return ""
	}
	if key == "URL" {
		key = nameServer
	}
	row, known := findSetting(key)
	if !known {
		return ""
	}
	return "set " + row.name + ", or the variable " + variableFor(row.name)
}

var (
	serviceLinkName = regexp.MustCompile(
		`_(SERVICE_HOST|SERVICE_PORT(_.+)?|PORT_\d+_(TCP|UDP|SCTP)(_PROTO|_PORT|_ADDR)?)$`)
	serviceLinkValue = regexp.MustCompile(`^(tcp|udp|sctp)://`)
)

// isServiceLink reports whether Kubernetes has set a variable. It gives every pod some
// for each Service in its namespace, and those of a Service called etcd-supervisor begin
// with our prefix. A few even have the name of one of our ports, and differ only by their value.
func isServiceLink(name, text string) bool {
	if serviceLinkName.MatchString(name) {
		return true
	}
	return strings.HasSuffix(name, "_PORT") && serviceLinkValue.MatchString(text)
}
