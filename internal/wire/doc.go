// Package wire holds the messages between supervisors, and what a node has learnt from
// them (PeerView). It does no I/O and reads no clock.
//
// Nodes of different releases work side by side. So a JSON key may be added, but never
// renamed or given another meaning; the golden files in testdata pin them.
package wire
