#!/usr/bin/env bash
# Tests Sluice's own driver on QEMU's controller. The references are nvme-cli, Linux's driver and
# the disk images.
# shellcheck source=unit_tests/guest/controllers.sh
source "$GUEST/controllers.sh"

group_of() { echo "/dev/vfio/$(basename "$(readlink "/sys/bus/pci/devices/$1/iommu_group")")"; }

alone_in_its_group() {
  local members=("/sys/bus/pci/devices/$1/iommu_group/devices"/*)
  [[ ${members[*]##*/} == "$1" ]]
}

refuses_a_drive_in_use() {
  local disk
  disk=$(block_device sluice-a 3)
  mkfs.ext4 -q -b 4096 -O ^has_journal in-use.img 2M
  put "$disk" 0 in-use.img
  mkdir in-use
  mount -o ro "$disk" in-use
  stays_bound "$PCI_A" "is in use" sluice bind "$PCI_A" --to vfio
  umount in-use
  mkswap -q "$disk" 2048
  swapon "$disk"
  stays_bound "$PCI_A" "is in use" sluice bind "$PCI_A" --to vfio
  swapoff "$disk"
  stays_bound "$PCI_A" "has it open" sluice bind "$PCI_A" --to vfio <"$disk"
  slice "$EXPECTED/a3" 0 $((2 * MiB)) >in-use.img
  put "$disk" 0 in-use.img
}

# Prints what nvme-cli sees through Linux's driver, in the form of `sluice identify --json`.
reference_identity() { # SERIAL
  local disk controller id
  disk=$(block_device "$1" 1)
  controller=${disk%n*}
  for id in $(nvme list-ns "$controller" -o json | jq '.nsid_list[].nsid'); do
    nvme id-ns "$controller" -n "$id" -o json | jq --argjson id "$id" '.lbafs[.flbas % 16] as $format |
      {id: $id, block_size: pow(2; $format.ds), blocks: .nsze, metadata_bytes: $format.ms}'
  done >namespaces.json
  # nvme-cli cannot map the registers while the driver has them. QEMU 7.2 fixes MQES at 0x7ff.
  nvme id-ctrl "$controller" -o json |
    jq -S --slurpfile namespaces namespaces.json --argjson entries 2048 '
      def trim: sub(" +$"; "");
      {model: .mn | trim, serial: .sn | trim, firmware: .fr | trim, namespaces: $namespaces,
       max_transfer_bytes: (4096 * pow(2; .mdts)), max_queue_entries: $entries}'
}

identifies() { sluice identify "nvme:$1" --json | jq -S . | diff "$2.json" -; } # ADDRESS SERIAL

write_suite() {
  benchmarks 'any(.route == "dma") and any(.route == "staged")' "nvme:$PCI_B" --suite write \
    --space host --size 2052k --piece 4M --path direct,staged --sync data --overwrite
  # The suite chose the bytes that it wrote. After power-off, the image is compared with this read.
  sluice read "nvme:$PCI_B" --path staged --output output
  if matches b1 0 $((64 * MiB)) output; then return 1; fi
  record b1 0 output
}

works_without_root() {
  local read=(sluice read "nvme:$PCI_A" --size 1M --output as-nobody)
  expect 1 "sudo chown" "${nobody[@]}" "${read[@]}"
  chown 65534 "$(group_of "$PCI_A")"
  # Forces `direct`, since `auto` may stay within this limit by using a queue's own buffer.
  expect 3 "ulimit -l" prlimit --memlock=$((512 * KiB)) "${nobody[@]}" "${read[@]}" --path direct
  expect 0 dma "${nobody[@]}" "${read[@]}"
  matches a1 0 "$MiB" as-nobody
}

survives_a_killed_user() {
  sluice bench "nvme:$PCI_A" --suite read --path direct --space host --size 1M,8M --repetitions 10000 \
    --duration 0.001 >/dev/null 2>&1 &
  local user=$! end=$((SECONDS + 30))
  until grep -qs 'vfio-device' "/proc/$user/maps"; do ((SECONDS < end)) && sleep 0.1; done
  expect 1 "another program has it" sluice identify "nvme:$PCI_A"
  stays_bound "$PCI_A" "a program is driving" sluice bind "$PCI_A" --to nvme
  kill -KILL "$user"
  wait "$user" || true
  reads a1 "nvme:$PCI_A" direct dma 0 "$MiB"
}

serves_two_drives_of_one_group() {
  local first=0000:00:09.0 second=0000:00:09.1
  test "$(group_of $first)" = "$(group_of $second)"
  binds $first vfio vfio-pci
  expect 3 "bind those to vfio-pci too" sluice identify nvme:$first
  binds $second vfio vfio-pci
  benchmarks 'all(.members == 2 and .route == "dma")' nvme:$first nvme:$second --targets together \
    --space host --stripe 64k --suite read --path direct --size 1M
  writes v1 nvme:$second direct 100 100000
  expect 3 "it is zoned" sluice read nvme:$first/2 --output output
}

head -c 5000 /dev/urandom >small
reference_identity sluice-a >sluice-a.json
reference_identity sluice-b >sluice-b.json

for address in "$PCI_A" "$PCI_B" "$PCI_C"; do
  check "$address has an IOMMU group of its own" alone_in_its_group "$address"
done
check "an address with no device" expect 1 lspci sluice identify nvme:0000:7f:00.0
check "a device that is no NVMe controller" expect 1 "not an NVMe controller" sluice bind 00:00.0 --to vfio
check "a drive that Linux's driver has" expect 3 "sluice bind $PCI_A --to vfio" sluice identify "nvme:$PCI_A"
check "a driver that is not loaded" expect 3 "modprobe sluice" sluice bind "$PCI_A" --to sluice
check "bind without root" stays_bound "$PCI_A" sudo "${nobody[@]}" sluice bind "$PCI_A" --to vfio
check "bind refuses a drive that is mounted, swap or open" refuses_a_drive_in_use
for address in "$PCI_A" "$PCI_B" "$PCI_C"; do
  check "$address is bound to vfio-pci" binds "$address" vfio vfio-pci
done
check "a: identify agrees with nvme-cli" identifies "$PCI_A" sluice-a
check "b: identify agrees with nvme-cli" identifies "$PCI_B" sluice-b

for entry in "a1=nvme:$PCI_A" "a3=nvme:$PCI_A/3" "b1=nvme:$PCI_B/1"; do
  image=${entry%%=*} target=${entry#*=} offset=$((22 * MiB))
  for way in auto:dma direct:dma staged:staged; do
    path=${way%:*}
    check "$image: $path reads 5 MiB, unaligned" reads "$image" "$target" "$path" "${way#*:}" 777 $((5 * MiB + 1))
    check "$image: $path writes 2 MiB, unaligned" writes "$image" "$target" "$path" $((offset + 123)) $((2 * MiB + 4321))
    offset=$((offset + 3 * MiB))
  done
  check "$image: direct reads across a block's edge" reads "$image" "$target" direct staged 4093 7
  check "$image: direct writes across a block's edge" writes "$image" "$target" direct $((21 * MiB - 3)) 7
done

check "PRP lists of 512 to 515 and 1024 pages, with chaining" benchmarks 'length == 10' "nvme:$PCI_B" \
  --suite read --space host --path direct,staged --piece 4M --size 2048k,2052k,2056k,2060k,4M
check "read, with a held registration and more threads" benchmarks 'all(.route == "dma" and .cache == "cold")' \
  "nvme:$PCI_A" "nvme:$PCI_A/3" --suite read --space host --path direct --size 1M --piece 64k \
  --threads 3 --registration each,held
check "random and latency" benchmarks 'all(.p50_us > 0) and any(.depth == 100) and any(.threads == 4)' \
  "nvme:$PCI_B" --suite random,latency --space host --path direct,staged --threads 4 --depth 1,100
check "engine" benchmarks 'any(.route == "dma" and .iops > 0)' "nvme:$PCI_A" --suite engine --space host
check "a kernel on the host drives the queues" serves_kernels "$PCI_B"
check "write" write_suite

together=(--targets together --space host)
check "two controllers together" benchmarks 'all(.members == 2) and any(.route == "dma") and any(.route == "staged")' \
  "nvme:$PCI_A/3" "nvme:$PCI_B" "${together[@]}" --stripe 64k --suite read --path direct,staged --size 1000000
check "stripes over two controllers and a software one" expect 0 "[  PASSED  ] 1 test" env SLUICE_TEST_DRIVE="nvme:$PCI_A" \
  SLUICE_TEST_OTHER_DRIVE="nvme:$PCI_B" "$GUEST/../../build/bin/sluice_view_tests" --gtest_brief=1 --gtest_filter='Drives.*'
check "the one failing member of three is named" expect 1 "of nvme:$PCI_C at offset $BAD_OFFSET: Unrecovered" \
  sluice bench "nvme:$PCI_A" "nvme:$PCI_B" "nvme:$PCI_C" "${together[@]}" --suite read --path direct --size 27M
check "two drives in one IOMMU group, and a zoned namespace" serves_two_drives_of_one_group
check "no stripes over one controller" expect 2 "on one controller" \
  sluice bench "nvme:$PCI_A" "nvme:$PCI_A/3" "${together[@]}"

check "no write without --overwrite" expect 2 --overwrite sluice write "nvme:$PCI_A" --input small
check "no write suite without --overwrite" expect 2 --overwrite sluice bench "nvme:$PCI_A" --suite write
check "a write past the namespace" expect 1 "holds only $((32 * MiB))" \
  sluice write "nvme:$PCI_A" --input small --offset $((32 * MiB - 100)) --overwrite
check "a namespace that is not there" expect 1 "sluice identify" sluice read "nvme:$PCI_A/2" --output output
check "a format with metadata" expect 3 "8 of metadata" sluice read "nvme:$PCI_B/2" --output output
for path in direct staged; do
  check "c1: $path meets the media error" expect 1 "offset $BAD_OFFSET: Unrecovered Read Error" \
    sluice read "nvme:$PCI_C" --path "$path" --output output
done
check "c1: the blocks before it are readable" reads c1 "nvme:$PCI_C" direct dma 0 "$BAD_OFFSET"
check "a user without root" works_without_root
check "a second opener, and a killed one" survives_a_killed_user

for address in "$PCI_A" "$PCI_B" "$PCI_C"; do
  check "$address is back with Linux's driver" binds "$address" nvme nvme
done
for image in a1 a3 b1; do
  check "$image: Linux's driver reads what Sluice wrote" holds "$image" 0 $((32 * MiB))
done
