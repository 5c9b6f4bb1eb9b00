#!/usr/bin/env bash
# Runs the named scripts inside the guest, each in an empty folder, then powers off.
set -euo pipefail
export GUEST=${0%/*} SHARED=/run/shared HOME=/tmp LC_ALL=C PATH=/run/bin:/usr/sbin:/usr/bin
# shellcheck source=unit_tests/guest/lib.sh
source "$GUEST/lib.sh"

# Copies the program, so that users other than root can run it wherever the checkout is. The mode
# nfs does not need the program.
program=$GUEST/../../build/bin/sluice_in_guest
install -d /run/bin
[[ ! -e $program ]] || install "$program" /run/bin/sluice
check "the modules load" modprobe -a nvme vfio-pci vfio_iommu_type1 ext4

for script in "$@"; do
  cd "$(mktemp -d)"
  chmod 1777 .
  status=0
  bash "$GUEST/$script" || status=$?
  check "$script ran to its end" test "$status" = 0
done

touch "$SHARED/finished"
sync
exec busybox poweroff -f
