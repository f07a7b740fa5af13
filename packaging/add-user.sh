#!/bin/sh
# The user outlives the package, because the data does.
set -e
getent passwd etcd-supervisor >/dev/null ||
	useradd --system --user-group --no-create-home --home-dir /var/lib/etcd-supervisor --shell /usr/sbin/nologin etcd-supervisor
