#!/bin/sh
# The package never starts, stops or restarts the service: an unattended upgrade
# could reach a majority of the members at once.
if [ -d /run/systemd/system ]; then
	systemctl daemon-reload || true
fi
