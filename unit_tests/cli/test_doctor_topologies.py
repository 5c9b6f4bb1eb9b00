"""Runs `sluice doctor` on recorded topologies.

unit_tests/guest/doctor.sh recorded topologies/qemu_switch.xml. The other topologies are synthetic.
"""

import os
from pathlib import Path

from doctor_program import DoctorTest
from mock_machine import GIB, bridge, drive, gpu, host_bridge, link, machine

GPU, DRIVE = "0000:03:00.0", "0000:04:00.0"
# A GPU runtime is slow to start, and a recorded topology does not need one.
NO_GPUS = {"CUDA_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": "-1"}


def switch(of_gpu={}, of_drive={}, of_ports={}, of_uplink={}, of_root={}):
    ports = [
        bridge("02:00.0", gpu("03:00.0", **of_gpu), **of_ports),
        bridge("02:01.0", drive("04:00.0", **of_drive), **of_ports),
    ]
    uplink = bridge("01:00.0", *ports, **{"acs_control": "none", **of_uplink})
    return host_bridge("00", bridge("00:01.0", uplink, **of_root))


def alone(bus, device, **changes):
    return host_bridge(f"{bus}0", bridge(f"{bus}0:01.0", device(f"{bus}1:00.0", **changes)))


class Topologies(DoctorTest):
    def playing(self, xml):
        (self.directory / "machine.xml").write_text(xml)
        return {**os.environ, **NO_GPUS, "HWLOC_XMLFILE": "machine.xml"}

    def examine(self, *sockets, **more):
        self.doctor(env=self.playing(machine(*sockets, **more)))

    def test_the_recorded_guest_is_drawn_with_and_without_hwlocs_plugins(self):
        recorded = self.playing((Path(__file__).parent / "topologies/qemu_switch.xml").read_text())
        for plugins in ({}, {"HWLOC_PLUGINS_PATH": os.devnull}):
            text = self.sluice("doctor", env={**recorded, **plugins}).stdout
            self.assertIn("from a recording", text)
            self.assertRegex(
                text,
                r"\n  \|- 0000:00:10.0 bridge, .*ACS redirects"
                r"\n  \|  `- 0000:01:00.0 bridge, .*ACS absent"
                r"\n  \|     \|- 0000:02:00.0 bridge, .*"
                rf"\n  \|     \|  `- {GPU} gpu .*closest drive {DRIVE}"
                r"\n  \|     `- 0000:02:01.0 bridge, .*"
                rf"\n  \|        `- {DRIVE} drive .*2.5 GT/s x1 of 2.5 GT/s x1, holds the target"
                r"\n  `- 0000:00:11.0 bridge",
            )

    def test_a_healthy_switch_is_ok_although_the_root_port_above_it_redirects(self):
        self.examine([switch(of_root={"acs_control": "001d"})])
        self.assert_check("topology", "unknown", "recording")
        self.assert_check("acs", "ok", DRIVE)
        self.assert_check("closest-drive", "ok", "same switch")
        self.assert_check("link", "ok", "32 GT/s x16", GPU)
        self.assert_check("link", "ok", "16 GT/s x4", DRIVE)
        self.assert_check("iommu", "ok", "passthrough")
        self.assert_check("bar1", "ok", "128 GiB")

    def test_each_kind_of_redirection_names_the_ports_to_change(self):
        for control in ("0004", "0008", "0020"):
            self.examine([switch(of_ports={"acs_control": control})])
            self.assert_check("acs", "warning", "pci=disable_acs_redir=0000:02:01.0;0000:02:00.0")

    def test_what_could_not_be_read_is_unknown(self):
        unread = dict.fromkeys([*link((0, 0)), "iommu", "largest_bar"])
        self.examine([switch(unread, unread, {"acs_control": None})])
        self.assert_check("acs", "unknown", "sudo")
        self.assert_check("link", "unknown", "no speed", GPU)
        self.assert_check("iommu", "unknown", "mode")
        self.assert_check("bar1", "unknown", "no memory BAR")

    def test_each_gpu_of_two_sockets_gets_its_own_drive(self):
        self.examine([switch(of_drive={"target": "yes"})], [alone(8, gpu), alone(9, drive)])
        gpus = [node for node in self.report["pcie"] if node["role"] == "gpu"]
        self.assertEqual(
            [(node["address"], node["numa_node"], node["closest_drive"]) for node in gpus],
            [(GPU, 0, DRIVE), ("0000:81:00.0", 1, "0000:91:00.0")],
        )
        self.assert_check("closest-drive", "ok", "same switch", GPU)
        self.assert_check("closest-drive", "warning", f"{DRIVE}, on another NUMA", "0000:81:00.0")

    def test_a_drive_on_the_other_socket_or_on_none(self):
        self.examine([alone(1, gpu)], [alone(8, drive)])
        self.assert_check("closest-drive", "warning", "another NUMA node")
        self.examine([alone(1, gpu)], [], nowhere=[alone(8, drive)])
        self.assert_check("closest-drive", "unknown", "which NUMA node")

    def test_a_slow_drive_is_a_warning_but_a_slow_gpu_may_be_idle(self):
        self.examine([switch(link((2.5, 16), (32, 16)), link((8, 4), (16, 4)))])
        self.assert_check("link", "unknown", "idle", GPU)
        self.assert_check("link", "warning", "runs at 8 GT/s x4, and could at 16 GT/s x4", DRIVE)

    def test_lost_lanes_a_slow_slot_and_a_narrow_uplink(self):
        self.examine([switch(link((2.5, 8), (32, 16)))])
        self.assert_check("link", "warning", "reseat", GPU)
        self.examine([switch(link((16, 16), (32, 16)), of_ports=link((16, 16)))])
        self.assert_check("link", "warning", "0000:02:00.0 offers 16 GT/s x16", GPU)
        self.examine([switch(of_uplink=link((32, 4), (32, 16)))])
        self.assert_check("link", "warning", "above 0000:01:00.0 runs at 32 GT/s x4", GPU)

    def test_a_fast_switch_in_a_slow_slot_holds_back_only_what_is_faster(self):
        uplink = link((16, 4), (32, 16))
        self.examine([switch({}, link((16, 4)), of_uplink=uplink, of_root=link((16, 4)))])
        self.assert_check(
            "link", "warning", "passes the link above 0000:01:00.0, at 16 GT/s x4", GPU
        )
        self.assert_check("link", "ok", "16 GT/s x4", DRIVE)

    def test_a_recording_that_cannot_be_read_is_not_replaced_by_this_machine(self):
        self.doctor(env=self.playing("<?xml junk"))
        self.assert_check("topology", "unknown", "cannot load machine.xml")
        self.assertEqual(self.report["pcie"], [])
        os.mkfifo(self.directory / "pipe")
        for name in ("pipe", "absent"):
            self.sluice("doctor", env={**os.environ, "HWLOC_XMLFILE": name}, code=2, says="no file")

    def test_only_a_recording_is_replaced_by_one(self):
        data = self.file("weights.bin", 1000)
        self.sluice("doctor", "--record", "weights.bin", code=2, says="no recording")
        self.sluice("doctor", "new", "--record", "./new", code=2, says="replace the target")
        self.assertEqual((self.names(), self.contents("weights.bin")), (["weights.bin"], data))
        (self.directory / "guest.xml").write_text('<?xml version="1.0"?><cpu><topology/></cpu>')
        self.sluice("doctor", "--record", "guest.xml", code=2, says="no recording")
        for _ in range(2):
            self.sluice("doctor", "--record", "here.xml")

    def test_bar1_is_held_against_the_gpus_memory(self):
        for bar, memory, status, words in [
            (32 * GIB, 80 * GIB, "warning", "Resizable BAR"),
            (GIB // 4, None, "warning", "256 MiB"),
            (32 * GIB, None, "unknown", "no runtime"),
        ]:
            self.examine([switch({"largest_bar": bar, "memory": memory})])
            self.assert_check("bar1", status, words)

    def test_the_iommus_modes(self):
        for mode, words in [("off", "intel_iommu=on"), ("DMA-FQ", "root complex")]:
            self.examine([switch({"iommu": mode}, {"iommu": mode})])
            self.assert_check("iommu", "warning", words)

    def test_with_no_pci_the_tree_is_unknown_and_the_paths_are_still_tried(self):
        self.examine([])
        for name in ("topology", "link", "closest-drive", "acs", "iommu", "bar1"):
            self.assert_check(name, "unknown", "no PCI device")
        self.assertEqual(self.path("naive")["route"], "naive")

    def test_a_recording_of_this_machine_plays_back_as_the_same_tree(self):
        self.doctor("--record", "here.xml", env={**os.environ, **NO_GPUS})
        live = self.report["pcie"]
        if not live:
            self.skipTest("this machine shows no drive or GPU")
        self.doctor(env=self.playing(self.contents("here.xml").decode()))
        self.assertEqual(self.report["pcie"], live)
