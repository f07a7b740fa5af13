// Package problem is the catalogue of all that a node can report, and the one value in
// which it is reported: to the log, to /db/info, to systemd and to commands.
//
// A Problem is for people. Code decides on typed facts, and then describes its decision
// with a Problem; it never looks at one to find out what happened.
package problem
