package cluster

import (
	"fmt"
	"net"
	"net/url"
	"regexp"
	"strconv"
)

// Endpoints are the URLs at which others reach a node.
type Endpoints struct {
	SupervisorURL string `json:"supervisorURL,omitempty"`
	PeerURL       string `json:"peerURL,omitempty"`
	ClientURL     string `json:"clientURL,omitempty"`
}

// URL is the one spelling of an endpoint, so that endpoints compare as strings.
func URL(host string, port int) string {
	return "https://" + net.JoinHostPort(host, strconv.Itoa(port))
}

// HostPort returns the address in a URL, for messages and for dialling.
func HostPort(rawURL string) string {
	if u, err := url.Parse(rawURL); err == nil && u.Host != "" {
		return u.Host
	}
	return rawURL
}

// maxName is that of DNS.
const maxName = 253

var (
	namePattern = regexp.MustCompile(`^[A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9])?$`)
	urlPattern  = regexp.MustCompile(`^https://([A-Za-z0-9._-]+|\[[0-9a-f:.]{2,}\]):[0-9]{1,5}$`)
)

// CheckName refuses a node name that could mean something to etcd's settings,
// a shell or a terminal.
func CheckName(name string) error {
	if len(name) > maxName || !namePattern.MatchString(name) {
		return fmt.Errorf("%q is not a valid name: "+
			"use ASCII letters and digits, with '.', '-' or '_' between them, 253 at most", name)
	}
	return nil
}

// CheckURL refuses anything that [URL] would not have produced.
func CheckURL(rawURL string) error {
	if len(rawURL) > len("https://:65535")+maxName || !urlPattern.MatchString(rawURL) {
		return fmt.Errorf("%q is not of the form https://host:port", rawURL)
	}
	return nil
}
