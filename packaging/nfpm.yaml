# scripts/package runs nfpm on this, in a folder that it has filled.
name: etcd-supervisor
arch: ${ARCH}
platform: linux
version: ${VERSION}
section: database
maintainer: The etcd-supervisor maintainers
homepage: https://github.com/etcdsupervisor/etcd-supervisor
description: |
  etcd that joins, heals and explains itself
  One daemon on each server supervises an embedded etcd, joins it to a cluster,
  and always says why it is waiting.
contents:
  - {src: supervisor, dst: /usr/bin/supervisor, file_info: {mode: 0755}}
  - {src: systemd/*.service, dst: /usr/lib/systemd/system/, file_info: {mode: 0644}}
  - {dst: /etc/etcd-supervisor, type: dir, file_info: {mode: 0750, group: etcd-supervisor}}
  - {dst: /etc/etcd-supervisor/config.yaml.d, type: dir, file_info: {mode: 0755}}
  - src: packaging/config.yaml
    dst: /etc/etcd-supervisor/config.yaml
    type: config|noreplace
    file_info: {mode: 0640, group: etcd-supervisor}
  - {src: packaging/alerts.yaml, dst: /usr/share/etcd-supervisor/alerts.yaml, file_info: {mode: 0644}}
  - {src: supervisor.bash, dst: /usr/share/bash-completion/completions/supervisor, file_info: {mode: 0644}}
  - {src: supervisor.fish, dst: /usr/share/fish/vendor_completions.d/supervisor.fish, file_info: {mode: 0644}}
  - {src: supervisor.zsh, dst: /usr/share/zsh/vendor-completions/_supervisor, packager: deb, file_info: {mode: 0644}}
  - {src: supervisor.zsh, dst: /usr/share/zsh/site-functions/_supervisor, packager: rpm, file_info: {mode: 0644}}
  - {src: README.md, dst: /usr/share/doc/etcd-supervisor/README.md, file_info: {mode: 0644}}
  - {src: docs/*.md, dst: /usr/share/doc/etcd-supervisor/docs/, file_info: {mode: 0644}}
overrides:
  deb: {depends: [passwd]}
  rpm: {depends: [shadow-utils]}
scripts:
  preinstall: packaging/add-user.sh
  postinstall: packaging/reload-units.sh
  postremove: packaging/reload-units.sh
