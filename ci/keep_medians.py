"""Cuts result files down to what a documented figure needs: each row's median and its spread.

Usage: python3 ci/keep_medians.py FOLDER FILE...
"""

import json
import re
import sys
from pathlib import Path
from typing import Any

Row = dict[str, Any]
# Of the spread, the readers use only these figures.
SPREAD = {"bytes_per_second", "iops", "p50_us", "p99_us", "p999_us", "seconds_to_solution"}


def shortened(row: Row) -> Row:
    is_spread = row["aggregate_name"] == "cv"
    return {
        key: float(f"{value:.5g}") if isinstance(value, float) else value
        for key, value in row.items()
        if not (is_spread and isinstance(value, float)) or key in SPREAD | {"real_time", "cpu_time"}
    }


def main() -> None:
    for file in map(Path, sys.argv[2:]):
        result = json.loads(file.read_bytes())
        rows = ",\n".join(
            json.dumps(shortened(row), separators=(",", ":"))
            for row in result["benchmarks"]
            if row.get("aggregate_name") in ("median", "cv")
        )
        # Where that machine kept its files is of no use to a reader.
        command = result["context"]["sluice.command_line"]
        result["context"]["sluice.command_line"] = re.sub(
            r"(?<![^\s=])/\S*?((experiments/)?[^/\s]+)(?!\S)", r"\1", command
        )
        context = json.dumps(result["context"], indent=1)
        Path(sys.argv[1], file.name).write_text(
            f'{{"context": {context},\n"benchmarks": [\n{rows}\n]}}\n', encoding="utf-8"
        )


if __name__ == "__main__":
    main()
