#!/usr/bin/env bash
# Tests the file-based paths on block devices, through Linux's own driver.
# shellcheck source=unit_tests/guest/lib.sh
source "$GUEST/lib.sh"

reads() { # IMAGE DEVICE PATH OFFSET SIZE
  rm -f output
  expect 0 "" sluice read "$2" --path "$3" --offset "$4" --size "$5" --output output
  matches "$1" "$4" "$5" output
}

writes() { # IMAGE DEVICE PATH OFFSET SIZE
  head -c "$5" /dev/urandom >input
  expect 0 "" sluice write "$2" --path "$3" --offset "$4" --input input --verify --overwrite
  record "$1" "$4" input
  holds "$1" $(($4 - 8 * KiB)) $(($5 + 16 * KiB))
}

refused() { # IMAGE OFFSET CODE TEXT ARGUMENTS...: the 64 KiB at OFFSET stay as they are
  expect "$3" "$4" sluice "${@:5}"
  holds "$1" "$2" $((64 * KiB))
}

meets_the_media_error() { # DEVICE PATH
  rm -f output
  expect 1 "Input/output error" sluice read "$1" --path "$2" --output output \
    --offset $((BAD_OFFSET - 2 * MiB)) --size $((5 * MiB))
  test ! -e output
}

refused_while_mounted() { # IMAGE DEVICE
  mkfs.ext4 -q -O ^has_journal ext4.img 2M
  put "$2" 0 ext4.img
  mkdir mounted
  mount -o ro "$2" mounted
  expect 1 "mounted" sluice write "$2" --input small --overwrite
  umount mounted
  slice "$2" 0 $((2 * MiB)) | cmp - ext4.img
  slice "$EXPECTED/$1" 0 $((2 * MiB)) >before
  put "$2" 0 before
}

head -c 5000 /dev/urandom >small

for image in a1 a3; do
  device=$(block_device sluice-a "${image:1}")
  for path in auto naive staged mapped direct; do
    check "$image: $path reads across a block's edge" reads "$image" "$device" "$path" 4093 7
    check "$image: $path reads 4 MiB, unaligned, up to the end" \
      reads "$image" "$device" "$path" $((28 * MiB - 777)) $((4 * MiB + 777))
  done

  # No two writes overlap, so the image shows every one of them at the end.
  offset=$MiB
  for path in auto naive staged direct; do
    check "$image: $path writes across a block's edge" \
      writes "$image" "$device" "$path" $((offset - 3)) 7
    check "$image: $path writes 4 MiB, unaligned" \
      writes "$image" "$device" "$path" $((offset + 64 * KiB + 123)) $((4 * MiB + 4321))
    offset=$((offset + 5 * MiB))
  done

  check "$image: mapped does not write" \
    refused "$image" 0 3 mapped write "$device" --input small --path mapped --overwrite
  check "$image: write needs --overwrite" \
    refused "$image" 0 2 --overwrite write "$device" --input small
  check "$image: the write suite needs --overwrite" \
    refused "$image" 0 2 --overwrite bench "$device" --suite write
  check "$image: a write past the end is refused" \
    refused "$image" $((32 * MiB - 64 * KiB)) 1 $((32 * MiB)) \
    write "$device" --input small --offset $((32 * MiB - 4999)) --overwrite
done

device=$(block_device sluice-b 1)
check "b1: cufile is unavailable for host memory" \
  expect 3 "CUDA spaces only" sluice read "$device" --path cufile --output /dev/null
check "b1: a mounted device is refused" refused_while_mounted b1 "$device"
check "b1: a short benchmark runs" expect 0 direct sluice bench "$device" --size 1M --duration 0.01

device=$(block_device sluice-c 1)
for path in auto naive staged mapped direct; do
  check "c1: $path reports the media error" meets_the_media_error "$device" "$path"
done
check "c1: the bytes before the bad block are readable" reads c1 "$device" direct 0 "$BAD_OFFSET"
check "c1: the bytes after it are readable" \
  reads c1 "$device" direct $((BAD_OFFSET + 4 * KiB)) "$MiB"
