// Package config turns flags, variables and YAML files into checked settings. It also
// works out the node's addresses from those settings and from the machine.
//
// Settings are loaded in three steps:
//
//  1. Every source is reduced to text (sources.go). A flag beats a variable, a variable
//     beats the files, and a later file beats an earlier one.
//  2. One table parses that text (table.go). So a value means the same wherever it is
//     written, and YAML never guesses a type: a token such as 007 stays that text.
//  3. The settings are checked against each other (check.go).
//
// The package guarantees that:
//
//   - One run reports all faults, each with the file and line, the flag or the variable.
//   - An unknown name is a fault, so a misspelt setting never goes unnoticed.
//   - Neither a fault nor a printed Settings shows the token.
//   - It writes no file, and does not link etcd's server. The caller hands in what is
//     known of etcd's flags, as an Etcd.
//
// To add a setting, give Settings a field and the table a row. The flag, the variable,
// the YAML key and the line in `config check` all follow from that row.
package config
