package wire

import "slices"

// MemberURLs returns every supervisor URL at which this node may find a member of its
// cluster, each once. A node without the CAs asks them for the CAs, and a recovery asks
// them what data they have.
//
// The URLs from the settings come first, and are kept even if one is the node's own: a
// node finds its place in initial-servers by calling itself.
func MemberURLs(fromSettings []string, self LocalNode, peers PeerView) []string {
	learnt := slices.Clone(self.Contacts)
	for _, member := range self.Members {
		learnt = append(learnt, member.SupervisorURL)
	}
	for _, claim := range peers.Claims {
		learnt = append(learnt, claim.From)
	}
	for _, node := range peers.Nodes() {
		learnt = append(learnt, node.SupervisorURL)
	}

	urls := slices.Clone(fromSettings)
	for _, url := range learnt {
		if url != "" && url != self.SupervisorURL && !slices.Contains(urls, url) {
			urls = append(urls, url)
		}
	}
	return urls
}
