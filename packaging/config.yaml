# Settings of etcd-supervisor. Files in config.yaml.d/ are read after this one.
# `supervisor config check` shows what is in effect, and where it came from.

# A new node needs one of these three. A member needs none.
#
# The same list on each of the first nodes; they found one cluster together:
#initial-servers: [a.example, b.example, c.example]
# Members, or a TCP load balancer, to join an existing cluster through:
#server: [a.example, b.example]
# Found a cluster alone:
#cluster-init: true
# How long to listen for an existing cluster before founding one:
#founding-wait: 3s
# Warn below this number of voters. Default: the length of initial-servers.
#expected-voters: 3

# The same on every node. `openssl rand -hex 16` makes a good one.
#token: ""
#token-file: /etc/etcd-supervisor/token

# Default: the host name at first start, and the address of the default route.
#node-name: a
#node-ip: 192.0.2.1
# Where to listen, and what others call, if not node-ip:
#bind-address: 0.0.0.0
#advertise-address: a.example
# More names for the serving certificates, such as a load balancer's:
#tls-san: [etcd.example]

#port: 9345
#client-port: 2379
#peer-port: 2380

#evict-learner-after: 1m
#evict-voter-after: 10m
#hang-timeout: 30s
#node-cert-lifetime: 8760h
#compaction-retention: 1h
#etcd-arg: [quota-backend-bytes=8589934592]

#snapshot-schedule: 0 */6 * * *
#snapshot-retention: 5
#snapshot-dir: snapshots/
# Credentials come from the service's AWS_ variables; see docs/recovery.md.
#s3-endpoint: s3.example.com
#s3-bucket: backups
#s3-folder: etcd
#s3-bucket-lookup: auto
# 0 never deletes in the bucket. Default: snapshot-retention.
#s3-retention: 5

#log-level: info
#log-format: auto
