// Package jsonhttp sends and answers HTTP requests whose bodies are JSON. It serves all three links: between
// supervisors, from a command to its daemon, and from the daemon to the child that runs etcd.
//
// Only status 200 is a success. Every reply is closed here, unless it is handed to the caller as a stream. The
// package sets no deadline and opens no connection of its own: those come from the caller's context and client.
package jsonhttp
