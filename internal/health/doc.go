// Package health turns what a node knows into what an operator reads: the list of problems, the
// /db/info document, the metrics, and the log lines about problems.
//
// The daemon gathers the Facts. Two types here make calls to keep them true: the Confirmer makes
// a quorum read before /db/info answers, and the ClientPortChecker connects as a client would.
// Everything in decide*.go is a pure function of the Facts:
//
//   - Facts.Serving says whether the node is a voter with quorum that lets clients in.
//   - WhyNotServing gives the one most useful explanation when it is not.
//   - Problems lists everything that is wrong, that explanation first.
//
// # Guarantees
//
//   - Problems are derived again from the current facts each time, and are never accumulated. So
//     no problem outlives its cause.
//   - If the node is not serving, the list is not empty, and its first problem says why.
//   - No two problems in the list have the same reason and subject, except for the warning about a
//     misdirected URL, which is always shown.
//   - The Tracker logs a problem when it appears, when its message changes and when it is
//     resolved, and not in between. It calls a problem resolved only while the node serves.
//   - Nothing here changes the node's data or the cluster's members.
//
// Whether the node serves, and which members count towards a quorum, never depends on a problem's
// reason or text. A reason is read only to choose what to display: which problem leads, which is
// a repetition, and when and how the log mentions it.
package health
