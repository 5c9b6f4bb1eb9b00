#!/usr/bin/env bash
# Checkpoints on several ranks over Linux's NFS server and client, through the guest's loopback.
# The scenarios are in nfs/main.cpp. Mount options are the defaults, so clients cache as at a site.
# shellcheck source=unit_tests/guest/lib.sh
source "$GUEST/lib.sh"

NFSD=/proc/fs/nfsd

start_server() {
  local disk
  disk=$(block_device sluice-e 1)
  mkfs.ext4 -q -F -b 4096 -E nodiscard,lazy_journal_init "$disk"
  mount -o noinit_itable "$disk" export
  busybox ip link set lo up
  mount -t tmpfs tmpfs /var/lib
  mkdir -p /var/lib/nfs/v4recovery
  touch /var/lib/nfs/etab
  mount -t nfsd nfsd $NFSD
  expect 0 "" "$SHARED/exportfs" -i -o rw,sync,fsid=0,no_root_squash,no_subtree_check \
    "127.0.0.0/8:$PWD/export"
  expect 0 "" "$SHARED/rpc.mountd" --no-nfs-version 3
  expect 0 "" "$SHARED/rpc.nfsd" --no-nfs-version 3 --grace-time 10 --lease-time 20 8
  # No client has anything to reclaim.
  echo Y >$NFSD/v4_end_grace
}

# Linux names a client after the machine that mounts, and shares a client between mounts of one
# address.
mount_client() { # VERSION LETTER ADDRESS
  # shellcheck disable=SC2016 # the inner shell expands them
  expect 0 "" unshare --uts sh -c 'busybox hostname "$0" && exec "$@"' "client-$2-$1" \
    mount -i -t nfs4 -o "vers=$1,addr=$3,clientaddr=127.0.0.1,nosharecache" "$3:/$1" "$2"
  grep " $PWD/$2 nfs4 .*vers=$1," /proc/mounts
}

cached_bytes() { fincore --bytes --noheadings --output RES "$1"; }

caches_are_separate() {
  head -c $MiB /dev/urandom >server/pages
  cmp a/pages server/pages
  (($(cached_bytes a/pages) == MiB && $(cached_bytes b/pages) == 0))
  # Client b remembers that a name was missing, even once client a has made it.
  mkdir b/names
  test ! -e b/names/new
  touch a/names/new
  test -e server/names/new
  test ! -e b/names/new
}

server_sees_two_clients() { # VERSION
  local letter
  for letter in a b; do
    grep "^name: .*client-$letter-$1" $NFSD/clients/*/info
  done
  touch server/locked
  expect 7 "" flock a/locked flock --nonblock --conflict-exit-code 7 b/locked true
}

# scenario NAME SCENARIO CLIENTS...: one check for each placement of ranks on the clients a and b.
scenario() {
  local clients
  for clients in "${@:3}"; do
    check "NFS $version, ranks on $clients: $1" expect 0 "" sluice_on_nfs "$2" "$clients"
  done
}

install "$GUEST/../../build/bin/sluice_on_nfs" /run/bin
mkdir export
check "the NFS modules load" modprobe -a nfsd nfsv4
check "the server starts" start_server

for version in 4.0 4.2; do
  # On 4.0, Linux can lose the recall of a delegation that it has only just granted. The other
  # client's open then stalls. So only 4.2 runs with delegations, and the lease is short.
  if [[ $version == 4.0 ]]; then echo 0; else echo 1; fi >/proc/sys/fs/leases-enable
  mkdir -p "export/$version" "$version"/{a,b}
  cd "$version"
  ln -s "../export/$version" server
  check "NFS $version: client a mounts" mount_client "$version" a "127.0.${version#4.}.2"
  check "NFS $version: client b mounts" mount_client "$version" b "127.0.${version#4.}.3"
  mountpoint -q a && mountpoint -q b || exit
  check "NFS $version: the clients' caches are separate" caches_are_separate
  check "NFS $version: the server sees two clients, whose locks conflict" \
    server_sees_two_clients "$version"

  scenario "checkpoints restore on any ranks, and only the newest stay" restore ab abab
  scenario "a save with no wait takes its name" no-wait ab abab
  scenario "readers beside an idle job" idle-job aa abab
  scenario "readers beside a job that saves in a loop" saving-job aa abab
  scenario "a second job is refused" second-job a ab abab
  scenario "a new job goes on after a kill, and cleans up" kill a ab abab
  scenario "kills at random moments, with a data file for each host" kill-per-host abab

  check "NFS $version: the clients unmount" expect 0 "" umount a b
  cd ..
done
