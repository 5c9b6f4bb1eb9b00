#!/usr/bin/env bash
# Tests `sluice doctor` on a PCIe switch, with lspci and setpci as references. QEMU's ATI display
# adapter plays the GPU. QEMU's root ports have ACS, and its switch has none.
# shellcheck source=unit_tests/guest/controllers.sh
source "$GUEST/controllers.sh"

PORTS=(0000:00:10.0 0000:00:11.0)
export GPU=0000:03:00.0 NEAR=0000:04:00.0 FAR=0000:05:00.0
near_disk=$(block_device sluice-s 1)
far_disk=$(block_device sluice-t 1)

sees_the_switch() {
  diagnoses 0 'node(env.GPU).closest_drive == env.NEAR and node(env.NEAR).holds_target and
    node(node(env.GPU).parent).parent == node(node(env.NEAR).parent).parent and
    has_check("closest-drive"; "ok"; "same switch") and has_check("acs"; "ok"; env.NEAR) and
    has_check("bar1"; "warning"; "16 MiB") and has_check("iommu"; "warning"; "translating") and
    has_check("o-direct"; "ok"; "sizes to 4096") and has_check("topology"; "unknown"; "virtual") and
    trial("direct"; "host").route == "o-direct"' \
    sluice doctor "$near_disk" --record "$SHARED/topology.xml"
  local link
  link=$(jq -r '.pcie[] | select(.address == env.NEAR).trained |
    "Speed \(.speed)GT/s.*Width x\(.width)"' doctor.json)
  lspci -vvs "$NEAR" | grep "LnkSta:.*$link"
}

set_acs() { for port in "${PORTS[@]}"; do setpci -s "$port" "ECAP_ACS+6.w=$1"; done; }

follows_acs() {
  lspci -vvs "${PORTS[1]}" | grep 'ACSCtl:.*ReqRedir+'
  diagnoses 0 'has_check("acs"; "warning"; "0000:00:11.0, 0000:00:10.0") and
    has_check("closest-drive"; "warning"; "the target is on " + env.FAR)' sluice doctor "$far_disk"
  local before
  before=$(setpci -s "${PORTS[0]}" ECAP_ACS+6.w)
  set_acs 0001
  diagnoses 0 'has_check("acs"; "ok"; env.FAR)' sluice doctor "$far_disk"
  set_acs "$before"
}

follows_vfio_permissions() {
  local doctor=("${nobody[@]}" sluice doctor "nvme:$FAR") group
  group=/dev/vfio/$(basename "$(readlink "/sys/bus/pci/devices/$FAR/iommu_group")")
  binds "$FAR" vfio vfio-pci
  diagnoses 3 "has_check(\"vfio\"; \"warning\"; \"chown \$USER $group\")" "${doctor[@]}"
  chown 65534 "$group"
  diagnoses 0 'has_check("vfio"; "ok"; "may open") and trial("direct"; "host").route == "dma"' \
    "${doctor[@]}"
  diagnoses 3 'has_check("memlock"; "warning"; "4 KiB") and has_check("target"; "warning"; "ulimit")' \
    prlimit --memlock=4096 "${doctor[@]}"
  binds "$FAR" nvme nvme
}

check "doctor: the switch, its links and the closest drive" sees_the_switch
check "doctor: ACS redirection, on and off" follows_acs
check "doctor: without root ACS is unknown, and the tree is whole" diagnoses 0 \
  'all(check("acs"); .status == "unknown") and node(env.GPU).closest_drive == env.NEAR and
   node(env.NEAR).trained != null and has_check("o-direct"; "warning"; "tmpfs")' \
  "${nobody[@]}" sluice doctor
check "doctor: a drive that Linux's driver has stays there" diagnoses 3 \
  'has_check("target"; "warning"; "sluice bind") and node(env.NEAR).driver == "nvme"' \
  sluice doctor "nvme:$NEAR"
check "doctor: VFIO's permissions and the memlock limit" follows_vfio_permissions
