"""Writes hwloc XML for synthetic machines, as `sluice doctor --record` would."""

from xml.sax.saxutils import quoteattr

GIB = 1 << 30


def link(trained, capable=None):
    """`trained` and `capable` are each (GT/s, lanes)."""
    attributes = {}
    for which, (speed, width) in {"current": trained, "max": capable or trained}.items():
        attributes[f"{which}_link_speed"] = f"{speed:.1f} GT/s PCIe"
        attributes[f"{which}_link_width"] = width
    return attributes


def element(opening, attributes=None, children=()):
    """An attribute that is None could not be read."""
    infos = [
        f'<info name="sluice.{key}" value={quoteattr(str(value))}/>'
        for key, value in (attributes or {}).items()
        if value is not None
    ]
    return "\n".join([f"<object {opening}>", *infos, *children, "</object>"])


def function(address, kind):
    return f'pci_busid="0000:{address}" pci_type="{kind} [0000:0000] 00"'


def drive(address, **changes):
    usual = {**link((16, 4)), "driver": "nvme", "iommu": "identity", "name": "made-up drive"}
    return element(f'type="PCIDev" {function(address, "0108 [1b36:0010]")}', {**usual, **changes})


def gpu(address, **changes):
    usual = {**link((32, 16)), "iommu": "identity", "largest_bar": 128 * GIB, "memory": 80 * GIB}
    return element(f'type="PCIDev" {function(address, "0302 [10de:0001]")}', {**usual, **changes})


def bridge(address, *children, **changes):
    kind = f'bridge_type="1-1" bridge_pci="0000:[00-00]" {function(address, "0604 [1b36:000c]")}'
    usual = {**link((32, 16)), "acs_control": "0001"}
    return element(f'type="Bridge" {kind}', {**usual, **changes}, children)


def host_bridge(bus, *children):
    opening = f'type="Bridge" bridge_type="0-1" bridge_pci="0000:[{bus}-{bus}]"'
    return element(opening, None, children)


def machine(*sockets, nowhere=()):
    """A socket is a list of host bridges. Those in `nowhere` belong to no NUMA node."""

    def placed(kind, index, mask, children=(), attributes=None):
        sets = [
            f'{how}{what}set="{mask:#x}"' for how in ("", "complete_") for what in ("cpu", "node")
        ]
        return element(f'type="{kind}" os_index="{index}" {" ".join(sets)}', attributes, children)

    packages = [
        placed(
            "Package", n, 1 << n, [placed("NUMANode", n, 1 << n), placed("PU", n, 1 << n), *below]
        )
        for n, below in enumerate(sockets)
    ]
    root = placed("Machine", 0, (1 << len(sockets)) - 1, [*packages, *nowhere], {"machine": "real"})
    return (
        f'<?xml version="1.0" encoding="UTF-8"?>\n<topology version="2.0">\n{root}\n</topology>\n'
    )
