#!/usr/bin/env bash
# Tests routes and cache states on real file systems. Each report of Sluice's is checked against the
# drive's own sector count, and against the pages in the page cache.
# shellcheck source=unit_tests/guest/lib.sh
source "$GUEST/lib.sh"

SIZE=$((4 * MiB))
disk=$(block_device sluice-e 1)

bytes_from_drive() { awk '{ print $3 * 512 }' "/sys/block/${disk##*/}/stat"; }
cached_bytes() { fincore --bytes --noheadings --output RES "$1"; }
empty_the_cache() { sync && dd if="$1" iflag=nocache count=0 status=none; }

# moves ROUTE COMMAND...: checks the receipt's route, and prints its `uncached_bytes`.
moves() {
  local receipt
  receipt=$(sluice "${@:2}" --json)
  [[ $(jq -r .route <<<"$receipt") == "$1" ]] || { echo "expected $1: $receipt" >&2 && return 1; }
  jq .uncached_bytes <<<"$receipt"
}

# A read that is reported as direct reaches the drive even if the file is cached, and caches
# nothing.
reads_directly() { # FILE ROUTE
  local before claimed
  cmp "$1" data
  before=$(bytes_from_drive)
  claimed=$(moves "$2" read "$1" --path direct --output copy)
  cmp copy data
  if [[ $2 != o-direct ]]; then
    test "$claimed" = 0
    return
  fi
  test "$claimed" = "$SIZE"
  (($(bytes_from_drive) - before >= SIZE))
  empty_the_cache "$1"
  sluice read "$1" --path direct --output /dev/null
  (($(cached_bytes "$1") == 0))
}

writes_directly() { # FILE ROUTE
  local claimed
  claimed=$(moves "$2" write "$1" --path direct --input data)
  if [[ $2 == o-direct ]]; then
    test "$claimed" = "$SIZE"
    (($(cached_bytes "$1") == 0))
  else
    test "$claimed" = 0
  fi
  cmp "$1" data
}

# Whichever path `auto` chooses, it reports no more uncached bytes than the drive has delivered.
auto_claims_no_more() { # FILE
  local before claimed state
  for state in cold warm; do
    [[ $state == warm ]] || empty_the_cache "$1"
    before=$(bytes_from_drive)
    claimed=$(sluice read "$1" --output copy --json | jq .uncached_bytes)
    (($(bytes_from_drive) - before >= claimed))
    cmp copy data
    cmp "$1" data
  done
  test "$claimed" = 0
}

# The cases run on both kinds of file system. A cold case without `cache_unproven` must have read
# its bytes from the drive.
benchmarks() { # FILE proven|unproven
  local before rows marked timed
  before=$(bytes_from_drive)
  rows=$(sluice bench "$1" --suite read --space host --path naive,staged,mapped --size $SIZE \
    --duration 0.01 --benchmark_format=json | jq .benchmarks)
  jq -e 'map(select(.verified == 1).cache) | unique == ["cold", "warm"]' <<<"$rows"
  marked=$(jq -c 'map(select(.cache == "cold") | has("cache_unproven")) | unique' <<<"$rows")
  if [[ $2 == unproven ]]; then
    test "$marked" = "[true]"
    return
  fi
  test "$marked" = "[false]"
  timed=$(jq 'map(select(.cache == "cold") | .iterations * .size) | add' <<<"$rows")
  (($(bytes_from_drive) - before >= timed))
}

# Runs the library's tests that depend on the file system: truncation, replacement and labels.
library_tests() { # FOLDER
  cd "$1"
  expect 0 "PASSED" sluice_tests --gtest_brief=1 \
    --gtest_filter='host/Rewritten.*:Replaced.*-*Discarded*'
  expect 0 "PASSED" sluice_tests --gtest_brief=1 --gtest_filter='labels/*Refused/true'
}

# examine NAME FOLDER READ_ROUTE WRITE_ROUTE proven|unproven
examine() {
  cp data "$2/file"
  sync
  check "$1: a direct read is $3" reads_directly "$2/file" "$3"
  check "$1: a direct write is $4" writes_directly "$2/written" "$4"
  check "$1: auto claims no more than the drive delivered" auto_claims_no_more "$2/file"
  check "$1: cold rows are $5" benchmarks "$2/file" "$5"
  check "$1: library" library_tests "$2"
  rm "$2/file" "$2/written"
}

refuses_direct() { # FOLDER
  cp data "$1/file"
  expect 3 "would not bypass the page cache" sluice read "$1/file" --path direct --output copy
  auto_claims_no_more "$1/file"
}

fits_a_container() { # FOLDER
  mount -t cgroup2 cgroup2 /sys/fs/cgroup
  echo +cpu +memory >/sys/fs/cgroup/cgroup.subtree_control
  mkdir /sys/fs/cgroup/job
  echo $((96 * MiB)) >/sys/fs/cgroup/job/memory.max
  echo 100000 100000 >/sys/fs/cgroup/job/cpu.max
  echo "$BASHPID" >/sys/fs/cgroup/job/cgroup.procs
  expect 0 "a scratch file of 48 MiB" sluice bench "$1" --suite read --space host --path staged \
    --cache warm --duration 0.01 --out result.json
  jq -e '.benchmarks | length > 0 and all(.verified == 1)' result.json
  grep -x "oom_kill 0" /sys/fs/cgroup/job/memory.events
}

# delay_writes create|reload MILLISECONDS: of /dev/dm-0, which lies over the drive.
delay_writes() {
  dmsetup --noudevsync "$1" slow \
    --table "0 $(blockdev --getsz "$disk") delay $disk 0 0 $disk 0 $2 $disk 0 0"
  dmsetup --noudevsync --nolockfs resume slow
}

mount_overlay() {
  mount -t overlay -o lowerdir=disk/lower,upperdir=disk/upper,workdir=disk/work overlay upper
}

# on_slow_disk NAME [upper]: tests the drive's file system, or an overlay on it, with slow writes.
on_slow_disk() {
  local folder=${2:-disk}
  delay_writes create 0
  # dm-delay leaves the writes that it holds out of its counters, unlike a slow drive.
  dmsetup --noudevsync create counted --table "0 $(blockdev --getsz "$disk") linear /dev/dm-0 0"
  mount /dev/dm-1 disk
  [[ $folder == disk ]] || mount_overlay
  head -c 65536 data >"$folder/slow"
  sync
  delay_writes reload 1500
  SLUICE_TEST_SLOW_FILE=$PWD/$folder/slow check "$1: a cache waits for a queued write" \
    expect 0 "PASSED  ] 1 test" sluice_tests --gtest_filter='SlowDisk.*'
  delay_writes reload 0
  [[ $folder == disk ]] || umount upper
  umount disk
  dmsetup --noudevsync remove counted slow
}

install "$GUEST/../../build/bin/sluice_tests" /run/bin
check "the file systems load" modprobe -a xfs btrfs overlay fuse dm-delay
head -c $SIZE /dev/urandom >data
mkdir disk upper

mkfs.ext4 -q -F -b 4096 -E nodiscard,lazy_journal_init "$disk"
mount -o noinit_itable "$disk" disk
examine ext4 disk o-direct o-direct proven

mkdir disk/{lower,upper,work,beneath}
mount_overlay
examine overlayfs upper o-direct o-direct proven
umount upper

bindfs disk/beneath upper
examine FUSE upper direct-unproven direct-unproven unproven
umount upper

check "a benchmark fits the limits of its control group" fits_a_container disk
umount disk
on_slow_disk ext4
on_slow_disk overlayfs upper

mount -o noinit_itable,data=journal "$disk" disk
check "ext4 with data=journal: direct is refused" refuses_direct disk
umount disk

mkfs.xfs -q -f -K "$disk"
mount "$disk" disk
examine XFS disk o-direct o-direct proven
umount disk
on_slow_disk XFS

mkfs.btrfs -q -f -K "$disk" >/dev/null
mount "$disk" disk
examine btrfs disk o-direct direct-unproven proven
mount -o remount,compress-force=lzo disk
seq $SIZE | head -c $SIZE >data || true
examine "compressed btrfs" disk direct-unproven direct-unproven unproven
umount disk
on_slow_disk btrfs
