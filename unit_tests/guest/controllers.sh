# shellcheck shell=bash disable=SC2034
# Helpers for the scripts in which Sluice's own driver controls the NVMe controllers.
# shellcheck source=unit_tests/guest/lib.sh
source "$GUEST/lib.sh"

nobody=(setpriv --reuid 65534 --regid 65534 --clear-groups)

driver_of() { basename "$(readlink "/sys/bus/pci/devices/$1/driver")"; }

binds() { # ADDRESS TO DRIVER
  expect 0 "is bound to $3" sluice bind "$1" --to "$2"
  test "$(driver_of "$1")" = "$3"
}

stays_bound() { # ADDRESS TEXT COMMAND...
  local before
  before=$(driver_of "$1")
  expect 1 "$2" "${@:3}"
  test "$(driver_of "$1")" = "$before"
}

reads() { # IMAGE TARGET PATH ROUTE OFFSET SIZE [OPTIONS...]
  expect 0 "\"route\":\"$4\"" sluice read "$2" --path "$3" --offset "$5" --size "$6" \
    --output output --json "${@:7}"
  matches "$1" "$5" "$6" output
}

writes() { # IMAGE TARGET PATH OFFSET SIZE [OPTIONS...]
  head -c "$5" /dev/urandom >input
  expect 0 verified sluice write "$2" --path "$3" --offset "$4" --input input --verify \
    --overwrite "${@:6}"
  record "$1" "$4" input
}

benchmarks() { # JQ-CONDITION ARGUMENTS...: the benchmark itself verifies every case
  expect 0 "" sluice bench --duration 0.001 --out results.json "${@:2}"
  jq -e ".benchmarks | length > 0 and all(.verified == 1) and ($1)" results.json
}

diagnoses() { # CODE JQ-CONDITION COMMAND...: COMMAND is `sluice doctor`, without --json
  local status=0
  timeout --kill-after 5 60 "${@:3}" --json >doctor.json || status=$?
  cat doctor.json
  test "$status" = "$1"
  jq -e 'def check($name): .checks[] | select(.name == $name);
    def has_check($name; $status; $words):
      any(check($name); .status == $status and (.detail + .fix | contains($words)));
    def node($address): .pcie[] | select(.address == $address);
    def trial($path; $space): .paths[] | select(.path == $path and .space == $space);
    '"$2" doctor.json
}

# The drive must hold the same bytes afterwards. The image is checked after power-off.
serves_kernels() {
  SLUICE_TEST_DRIVE=nvme:$1 expect 0 "[  PASSED  ] 2 tests" \
    "$GUEST/../../build/bin/sluice_view_tests" --gtest_brief=1 --gtest_filter='Drive.*'
}
