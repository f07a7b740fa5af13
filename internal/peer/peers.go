package peer

// Peers is all that a node uses of this package.
type Peers = Monitor
