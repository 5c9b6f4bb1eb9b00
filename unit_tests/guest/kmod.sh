#!/usr/bin/env bash
# Tests sluice.ko with the program and with the tests in kmod/. The test exporter mocks a GPU.
# shellcheck source=unit_tests/guest/controllers.sh
source "$GUEST/controllers.sh"

DRIVER=/sys/bus/pci/drivers/sluice

# Fails if the kernel has logged a warning since the last call, except about slow emulation.
kernel_log_is_clean() {
  local log
  log=$(dmesg --read-clear --level emerg,alert,crit,err,warn)
  [[ -z $log ]] || ! grep -vE 'hrtimer:|clocksource|workqueue: .* hogged CPU' <<<"$log"
}

nothing_is_held() {
  local name count pinned=0 file
  echo 1 >/proc/sys/vm/stat_refresh
  while read -r name count; do
    [[ $name != nr_foll_pin_acquired ]] || pinned=$((pinned + count))
    [[ $name != nr_foll_pin_released ]] || pinned=$((pinned - count))
  done <<<"$(</proc/vmstat)"
  ((pinned == 0)) || { echo "$pinned pages are still pinned" && return 1; }
  for file in /sys/module/test_exporter/parameters/{buffers,attachments,pins,maps}; do
    read -r count <"$file"
    ((count == 0)) || { echo "the exporter still has $count ${file##*/}" && return 1; }
  done
}

and_leaves_nothing() {
  "$@"
  nothing_is_held
  kernel_log_is_clean
}

check_clean() { check "$1" and_leaves_nothing "${@:2}"; }

has_the_iommu_as_asked() {
  local found=off type=/sys/bus/pci/devices/$PCI_A/iommu_group/type
  [[ ! -e $type ]] || found=$(sed 's/^DMA$/on/' "$type")
  test "$found" = "$(<"$SHARED/iommu")"
}

binds_only_what_it_is_given() {
  local other=0000:00:08.0
  echo "$PCI_C" >/sys/bus/pci/drivers/nvme/unbind
  echo 1b36 0010 >$DRIVER/new_id
  echo 1b36 0010 >$DRIVER/remove_id
  test ! -e "/sys/bus/pci/devices/$PCI_C/driver"
  echo sluice >/sys/bus/pci/devices/$other/driver_override
  echo $other >/sys/bus/pci/drivers_probe
  test ! -e /sys/bus/pci/devices/$other/driver
}

# Follows the steps of docs/nvme.md, at a size that fits the guest's drive.
compares_on_one_drive() {
  local disk short=(--space cuda --size 1M --duration 0.001)
  disk=$(block_device sluice-a 1)
  mkfs.ext4 -q -b 4096 -O ^has_journal -E nodiscard "$disk" 8M
  mkdir spare
  mount "$disk" spare
  expect 0 "" sluice bench spare --file-size 4M --path mapped,staged --cache cold "${short[@]}" \
    --out file.json
  stays_bound "$PCI_A" "is in use" sluice bind "$PCI_A" --to sluice
  umount spare
  slice "$disk" 0 $((8 * MiB)) >file-system
  record a1 0 file-system
  binds "$PCI_A" sluice sluice
  expect 0 "" sluice bench "nvme:$PCI_A" --path direct,staged --registration each,held \
    "${short[@]}" --out drive.json
  sluice table file.json drive.json | tee "$SHARED/comparison.txt"
  jq -es 'map([.benchmarks[] | select(.suite == "read" and .verified == 1) | .route] | unique) ==
    [["mapped", "staged"], ["p2p", "staged"]]' file.json drive.json
  for word in spare "nvme:$PCI_A" mapped staged p2p; do grep -q "$word" "$SHARED/comparison.txt"; done
}

# On this drive the read-ahead of one pass is still under way when the next begins.
measures_a_slow_drive_cold() {
  expect 0 "" sluice bench "$(block_device sluice-d 1)" --suite read --space host --cache cold \
    --path naive,staged,mapped --size 256k --duration 0.1 --out slow.json
  jq -e '.benchmarks | length == 3 and all(.verified == 1)' slow.json
}

on_exporter() { EXPORTER_MODE=$1 "${@:2}"; }

# On Grace, GPU memory is system RAM that NVIDIA's driver has added. The route is p2p only if the
# exporter is NVIDIA's and the RAM is driver-managed.
knows_coherent_gpu_memory() {
  local pose nvidia added route
  trap 'tee /sys/module/test_exporter/parameters/{poses_as_nvidia,ram_is_a_drivers} <<<N' EXIT
  for pose in Y:N:dma N:Y:dma Y:Y:p2p; do
    IFS=: read -r nvidia added route <<<"$pose"
    echo "$nvidia" >/sys/module/test_exporter/parameters/poses_as_nvidia
    echo "$added" >/sys/module/test_exporter/parameters/ram_is_a_drivers
    on_exporter system reads a1 "nvme:$PCI_A" direct "$route" 0 $((256 * KiB)) --space cuda
  done
}

binds_as() { # VENDOR:DEVICE
  echo "$PCI_A" >$DRIVER/unbind
  echo "$PCI_A $1" >/sys/module/test_exporter/parameters/model
  echo "$PCI_A" >$DRIVER/bind
}

heeds_the_quirks_of_a_model() {
  local bits=/sys/bus/pci/devices/$PCI_A/dma_mask_bits start
  trap 'binds_as 1b36:0010' EXIT
  binds_as 1d0f:cd01
  test "$(<"$bits")" = 48
  reads a1 "nvme:$PCI_A" direct dma 0 $((256 * KiB))
  binds_as 144d:a821
  test "$(<"$bits")" = 64
  # The module resets a controller when its node is closed.
  start=${EPOCHREALTIME/./}
  : <>"/dev/sluice-$PCI_A"
  ((${EPOCHREALTIME/./} - start >= 2500000))
}

is_held_while_open() {
  exec {node}<>"/dev/sluice-$PCI_A"
  expect 1 "another program has it" sluice identify "nvme:$PCI_A"
  stays_bound "$PCI_A" "a program is driving" sluice bind "$PCI_A" --to nvme
  expect 1 "in use" rmmod sluice
  # If the suspend were allowed, pm_test would resume before the machine slept.
  echo devices >/sys/power/pm_test
  expect 1 busy bash -c 'echo freeze >/sys/power/state'
  dmesg --read-clear | grep "sluice $PCI_A: .*not prepared"
  exec {node}>&-
}

needs_privileges() {
  test "$(stat -c '%a %u' "/dev/sluice-$PCI_A")" = "600 0"
  expect 1 CAP_SYS_RAWIO "${nobody[@]}" sluice identify "nvme:$PCI_A"
  expect 3 "ulimit -l" prlimit --memlock=$((512 * KiB)) setpriv --bounding-set -ipc_lock \
    sluice read "nvme:$PCI_A" --path direct --size 1M --output output
}

unloads_and_gives_back() {
  rmmod sluice
  test ! -e "/dev/sluice-$PCI_B"
  binds "$PCI_B" nvme nvme
  holds b1 0 $((16 * MiB))
  insmod "$SHARED/sluice.ko"
}

obeys_lockdown() {
  mount -t securityfs securityfs /sys/kernel/security
  echo integrity >/sys/kernel/security/lockdown
  if [[ $(<"$SHARED/iommu") == on ]]; then
    expect 0 sluice-a sluice identify "nvme:$PCI_A"
  else
    expect 1 "not permitted" sluice identify "nvme:$PCI_A"
  fi
}

install "$GUEST/../../build/bin/sluice_on_peer" /run/bin/sluice
install "$GUEST/../../build/bin/sluice_module_tests" /run/bin
insmod "$SHARED/test_exporter.ko"
insmod "$SHARED/sluice.ko"
block_device sluice-d 1 >/dev/null
dmesg --clear

check "the IOMMU is $(<"$SHARED/iommu")" has_the_iommu_as_asked
check_clean "the module binds only NVMe controllers that it is given" binds_only_what_it_is_given
check_clean "every path is compared on one drive" compares_on_one_drive
check_clean "a slow drive is measured cold" measures_a_slow_drive_cold
for address in "$PCI_A" "$PCI_B" "$PCI_C" "$PCI_D"; do
  check_clean "$address is bound to sluice" binds "$address" sluice sluice
done

tests=$(sluice_module_tests --gtest_list_tests | awk '/^[^ ]/ { suite = $1; next } { print suite $1 }')
check "the module has tests" test -n "$tests"
for name in $tests; do
  check_clean "$name" expect 0 "[  PASSED  ] 1 test" \
    sluice_module_tests --gtest_brief=1 --gtest_filter="$name"
done

for way in host:dma cuda:p2p; do
  space=${way%:*}
  check_clean "$space: the program reads" \
    reads a1 "nvme:$PCI_A" direct "${way#*:}" $((9 * MiB + 512)) $((MiB + 1)) --space "$space"
  check_clean "$space: the program writes" \
    writes b1 "nvme:$PCI_B" direct $((14 * MiB + ${#way} * 512)) $((MiB + 4321)) --space "$space"
done
check_clean "the program names the route dma for system memory" \
  on_exporter system reads a1 "nvme:$PCI_A" direct dma 0 "$MiB" --space cuda
check_clean "a coherent GPU's memory has the route p2p" knows_coherent_gpu_memory
check_clean "the module heeds the quirks of a model" heeds_the_quirks_of_a_model
read_into_cuda=(sluice read "nvme:$PCI_A" --size 1M --space cuda --path direct --output output)
check_clean "the program reports DMA that went astray" \
  on_exporter astray expect 1 "DMA never arrived" "${read_into_cuda[@]}"
check_clean "the program reports a refused import" \
  on_exporter refusing expect 3 "does not let $PCI_A reach" "${read_into_cuda[@]}"
check_clean "the doctor tries the way into the device, and the doorbells" diagnoses 0 \
  'trial("direct"; "cuda").route == "p2p" and has_check("module"; "ok"; "CAP_SYS_RAWIO") and
   has_check("doorbells"; "ok"; "mapped")' sluice doctor "nvme:$PCI_A"
check_clean "the doctor fails on DMA that went astray" on_exporter astray diagnoses 1 \
  'has_check("transfers"; "failed"; "never arrived") and trial("staged"; "cuda").available' \
  sluice doctor "nvme:$PCI_A"
check_clean "a media error fails a read into the device" expect 1 "Unrecovered Read Error" \
  sluice read "nvme:$PCI_C" --space cuda --path direct --offset $((BAD_OFFSET - MiB)) \
  --size $((2 * MiB)) --output output

check_clean "PRP lists of 513 to 515 pages, with chaining" benchmarks 'length == 6' "nvme:$PCI_B" \
  --suite read --space host,cuda --path direct --piece 4M --size 2052k,2056k,2060k
check_clean "deep queues on several threads" benchmarks \
  'any(.route == "p2p") and any(.route == "dma") and all(.depth == 300)' "nvme:$PCI_B" \
  --suite read --space host,cuda --path direct --size 3M --piece 4k --threads 2 --depth 300
check_clean "two controllers together fill one buffer of the device" benchmarks 'all(.route == "p2p")' \
  "nvme:$PCI_A" "nvme:$PCI_B" --targets together --stripe 64k --suite read --space cuda --path direct --size 1M
check_clean "the cost of mapping is measured" benchmarks 'length == 4' "nvme:$PCI_B" \
  --suite mapping --path direct --space host,cuda --size 1M,16M
check_clean "a kernel on the host drives the queues" serves_kernels "$PCI_A/3"
check_clean "the kernel suite" benchmarks 'all(.route == "dma") and any(.buffering == "double")' \
  "nvme:$PCI_B" --suite kernel --space host --size 192k

check_clean "an open controller refuses others, bind, rmmod and sleep" is_held_while_open
check_clean "the program names a missing privilege, and the memlock limit" needs_privileges
check_clean "rmmod frees the controllers for Linux's driver" unloads_and_gives_back
# The node is opened before the lockdown, which cannot be lifted, and stays open until power-off.
(exec 3<>"/dev/sluice-$PCI_D" && touch opened && sleep 600; exit) &
until [[ -e opened ]]; do kill -0 $! && sleep 0.1 || exit; done
check_clean "a locked-down kernel allows DMA only behind an IOMMU" obeys_lockdown
