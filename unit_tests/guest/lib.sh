# shellcheck shell=bash disable=SC2034
# Helpers for the scripts that ci/guest runs. An image is named by controller and namespace id:
#
#   a1, a3   sluice-a, mdts=2    32 MiB each, with 512-byte and 4 KiB blocks
#   b1       sluice-b, mdts=10   64 MiB, with 512-byte blocks
#   b2                           512-byte blocks with 8 bytes of metadata
#   c1       sluice-c            16 MiB; a read that touches BAD_OFFSET fails
#   d1       sluice-d            4 MiB, at 50 commands a second; in the mode kmod only
#   e1       sluice-e            512 MiB, blank; in the modes files and nfs only
#   peer                         the ivshmem device's 128 MiB; in the mode kmod only
#   s1, t1   sluice-s, sluice-t  4 MiB each, under a PCIe switch and a root port; in the mode vfio only
#   u1, v1   sluice-u, sluice-v  2 MiB each, in one IOMMU group, and u2 is zoned; in the mode vfio only
set -euo pipefail

PCI_A=0000:00:04.0 PCI_B=0000:00:05.0 PCI_C=0000:00:06.0 PCI_D=0000:00:07.0
KiB=1024 MiB=$((1 << 20))
BAD_OFFSET=$((8 * MiB))
PRISTINE=/run/pristine    # the images as they were at boot, read-only
EXPECTED=$SHARED/expected # what they should hold now; compared with the real ones after power-off

# check NAME COMMAND...: counts one result, and shows the output if it is a failure.
# COMMAND runs in a subshell and ends at its first failing step. Bash ignores `set -e` under
# `if`, `!`, `&&` and `||`, so do not call `check` there.
check() {
  local name=$1 output status
  shift
  set +e
  output=$(set -e; "$@" 2>&1)
  status=$?
  set -e
  if ((status == 0)); then
    echo "ok      $name" >>"$SHARED/results"
    echo "ok      $name"
  else
    echo "FAILED  $name" >>"$SHARED/results"
    echo "FAILED  $name (status $status)"
    [[ -z $output ]] || echo "        ${output//$'\n'/$'\n'        }"
  fi
}

# expect CODE TEXT COMMAND...: COMMAND exits with CODE within a minute, and prints TEXT.
expect() {
  local code=$1 text=$2 output status=0
  shift 2
  output=$(timeout --kill-after 5 60 "$@" 2>&1) || status=$?
  echo "$output"
  [[ $status != "$code" || $output != *"$text"* ]] || return 0
  echo "expected exit $code and '$text', got exit $status: $*"
  return 1
}

# block_device SERIAL NSID: prints the device's path, once Linux's driver has found it.
block_device() {
  local disk serial nsid end=$((SECONDS + 30))
  while ((SECONDS < end)); do
    for disk in /sys/block/nvme*; do
      read -r serial 2>/dev/null <"$disk/device/serial" || continue
      read -r nsid 2>/dev/null <"$disk/nsid" || continue
      if [[ $serial == "$1" && $nsid == "$2" && -b /dev/${disk##*/} ]]; then
        echo "/dev/${disk##*/}"
        return
      fi
    done
    sleep 0.1
  done
  echo "$1 has no block device for namespace $2" >&2
  return 1
}

# slice FILE OFFSET SIZE: prints those bytes.
slice() { dd if="$1" bs=1M iflag=skip_bytes,count_bytes skip="$2" count="$3" status=none; }

# put TARGET OFFSET FILE: copies FILE into TARGET, without Sluice.
put() { dd if="$3" of="$1" bs=1M oflag=seek_bytes seek="$2" conv=notrunc,fsync status=none; }

# record IMAGE OFFSET FILE: notes that IMAGE should now hold FILE at OFFSET.
record() { put "$EXPECTED/$1" "$2" "$3"; }

# matches IMAGE OFFSET SIZE FILE: FILE (- for standard input) is what IMAGE should hold there.
matches() { cmp "$4" <(slice "$EXPECTED/$1" "$2" "$3"); }

# holds IMAGE OFFSET SIZE: Linux's driver reads from IMAGE what it should hold there.
holds() { slice "$(block_device "sluice-${1:0:1}" "${1:1}")" "$2" "$3" | matches "$@" -; }
