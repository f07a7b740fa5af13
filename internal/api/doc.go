// Package api holds the JSON that operators and their scripts read: /db/info, the body
// of every error, and the results of commands. It does no I/O.
//
// Scripts must keep working in every later release. So a JSON key may be added, but never
// renamed or given another meaning; the golden files in testdata pin them.
package api
