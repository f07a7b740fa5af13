package cluster

// Trust is a cluster's CAs and secret, encoded. Only tlsutil looks inside.
type Trust []byte
