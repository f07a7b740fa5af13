package child

// ArgRules offers this package's knowledge of etcd's flags as one value. The settings
// take it through their interface config.Etcd, so that they need not link etcd's server.
type ArgRules struct{}

// IsFlag reports whether etcd has a flag of this name.
func (ArgRules) IsFlag(name string) bool { return IsFlag(name) }

// MayOverride reports whether etcd-arg may set one of etcd's flags.
func (ArgRules) MayOverride(name string) bool { return MayOverride(name) }

// CheckArgs reports the pairs that the supervisor owns, or that etcd would refuse.
func (ArgRules) CheckArgs(args []string) []error { return CheckArgs(args) }

// CheckArgsInUse reports the pairs that would harm etcd once it runs.
func (ArgRules) CheckArgsInUse(args []string) []error { return CheckArgsInUse(args) }

// HTTPListen returns the addresses of HTTPFlag, as host:port.
func (ArgRules) HTTPListen(args []string) []string { return HTTPListen(args) }
