"""Fails if a folder of core/src includes a later one. docs/architecture.md gives the order."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
SOURCES = ROOT / "core/src"


def main() -> None:
    manual = (ROOT / "docs/architecture.md").read_text()
    order = re.findall(r"^core/src/(\w+)/ ", manual, re.MULTILINE)
    folders = sorted(path.name for path in SOURCES.iterdir())
    if sorted(order) != folders:
        sys.exit(f"docs/architecture.md lists {sorted(order)}, but core/src has {folders}")
    faults = []
    for source in sorted(SOURCES.rglob("*.[ch][pu]*")):
        own = source.relative_to(SOURCES).parts[0]
        for folder in re.findall(r'^#include "(\w+)/', source.read_text(), re.MULTILINE):
            if order.index(folder) > order.index(own):
                faults.append(f"{source.relative_to(ROOT)} includes {folder}/, which comes later")
    if faults:
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    main()
