// Package httpapi is the server of the supervisor's API: over TLS for the network, and over a unix socket for the
// commands. It owns the routes, decides who may call each, and limits what a caller can use up. The work itself is done
// by the [Services]. The API is up in every phase of a node, and while etcd is down too.
//
// Handlers return errors, and one wrapper renders them, so every error has the shape of a Kubernetes Status. A request
// without credentials learns no name and no address, and costs no key derivation.
//
// The clients are in the packages peer (for other supervisors) and api/apiclient (for the commands).
package httpapi
