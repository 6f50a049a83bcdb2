#!/bin/sh
# Run a command where a node changes nothing of the host's. This is the first process of new
# network, mount, process, IPC and host-name namespaces, so everything ends when it does.
set -eu
[ $$ = 1 ] || { echo "Start this with: make test-cluster" >&2; exit 2; }

resolver=$(realpath --canonicalize-missing /etc/resolv.conf)
for folder in /run /var/log /var/lib; do
    mount --types tmpfs --options mode=755 tmpfs "$folder"
done

# These settings are the whole machine's. The kubelet sees the values that it insists on.
for folder in /proc/sys/vm /proc/sys/kernel /proc/sys/fs /sys/module; do
    mount --bind --options ro "$folder" "$folder"
done
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    private=$(mktemp --tmpdir=/run)
    echo "${setting#*=}" > "$private"
    mount --bind "$private" "/proc/sys/${setting%=*}"
done

# There is no way out: only the node, its pods and the Services have routes.
ip link set lo up
ip address add 10.200.0.1/32 dev lo
ip route add 10.96.0.0/16 dev lo src 10.200.0.1
printf 'nameserver 10.200.0.1\nsearch cluster.local\noptions ndots:5\n' > /run/resolver
# systemd's file was under /run.
[ -e "$resolver" ] || install -D /dev/null "$resolver"
mount --bind /run/resolver "$resolver"

mount --make-rshared /
# No exec: this shell has to reap the orphans.
WILDTALLY_TEST_CLUSTER=1 "$@"
exit
