"""Efficiencies on each platform, and Pennycook's metric over them. It draws nothing."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from ..errors import InputError
from ..plot.ceilings import Ceilings
from ..plot.entries import RUN, Entry, grouped, marked, parts_text
from ..plot.methods import best_of_each_method, job_of, method_name, method_of, rate_of
from ..results import Reasons, Value

# A platform is one run's space and target.
PLATFORM_PARTS = (RUN, "space", "target")
# What an efficiency is relative to. The keys appear in file names and in the CSV.
BASES = {"ceiling": "the ceiling", "best": "the best path"}
MEASURED, UNSUPPORTED, UNMEASURED = "measured", "unsupported", "not measured"


@dataclass(frozen=True)
class Cell:
    """One method on one platform."""

    state: str
    # By key of BASES. It is 0 for an unsupported method, and missing for one that was not measured.
    efficiency: dict[str, float]
    entry: Entry | None = None
    reason: str = ""


@dataclass
class Method:
    name: str
    path: str
    # One for each platform.
    cells: list[Cell]

    def portability(self, basis: str) -> float | None:
        return pennycook([cell.efficiency.get(basis) for cell in self.cells])

    @property
    def entries(self) -> list[Entry]:
        return [cell.entry for cell in self.cells if cell.entry is not None]

    @property
    def label(self) -> str:
        return marked(self.name, (mark for entry in self.entries for mark in entry.route_marks))


@dataclass
class Problem:
    parts: dict[str, Value]
    platforms: list[str]
    methods: list[Method]
    bases: list[str]

    @property
    def title(self) -> str:
        rest = {key: value for key, value in self.parts.items() if key != "suite"}
        return f"{self.parts['suite']} suite, {parts_text(rest)}"


def pennycook(efficiencies: Sequence[float | None]) -> float | None:
    """The harmonic mean: 0 if any platform is unsupported, else None if any is unmeasured."""
    if 0 in efficiencies:
        return 0.0
    known = [each for each in efficiencies if each is not None]
    return statistics.harmonic_mean(known) if len(known) == len(efficiencies) else None


def problems_of(entries: list[Entry], compared: list[Entry]) -> tuple[list[Problem], int]:
    """Returns the jobs that every platform ran, and the number of other jobs.

    `entries` supplies the ceilings.
    """
    told = [key for key in PLATFORM_PARTS if len({entry.part(key) for entry in compared}) > 1]
    if not told:
        raise InputError("portability needs two platforms: several results, spaces or targets")

    def platform_of(entry: Entry) -> str:
        words = (f"target {entry.part(k)}" if k == "target" else str(entry.part(k)) for k in told)
        return " ".join(words)

    platforms = list(dict.fromkeys(map(platform_of, compared)))
    ceilings = Ceilings(entries)
    jobs = grouped(compared, lambda entry: job_of(entry, *PLATFORM_PARTS))
    problems = []
    for job, rows in jobs.items():
        by_platform = grouped(rows, platform_of)
        if len(by_platform) == len(platforms):
            columns = [by_platform[platform] for platform in platforms]
            problems.append(_problem(dict(job), platforms, columns, ceilings))
    if not problems:
        raise InputError(
            f"the results share no row: no job ran on all of {', '.join(platforms)}; "
            "--rows can leave a space out"
        )
    return problems, len(jobs) - len(problems)


def _problem(
    parts: dict[str, Value], platforms: list[str], columns: list[list[Entry]], ceilings: Ceilings
) -> Problem:
    examples = {method_name(entry): entry for rows in columns for entry in rows}
    methods = [Method(name, str(entry.part("path")), []) for name, entry in examples.items()]
    for rows in columns:
        best = best_of_each_method([each for each in rows if each.row.error is None])
        errors = {method_name(each): each.row.error for each in rows if each.row.error}
        reasons = Reasons(rows[0].run.unavailable)
        for method in methods:
            wanted = {**rows[0].parts_without("registration"), **method_of(examples[method.name])}
            if method.name in best:
                method.cells.append(
                    _measured(best[method.name], next(iter(best.values())), ceilings)
                )
            elif (reason := errors.get(method.name) or reasons.covering(wanted)) is not None:
                method.cells.append(Cell(UNSUPPORTED, dict.fromkeys(BASES, 0.0), reason=reason))
            else:
                method.cells.append(Cell(UNMEASURED, {}))
    measured = [cell for method in methods for cell in method.cells if cell.state == MEASURED]
    bases = [basis for basis in BASES if any(basis in cell.efficiency for cell in measured)]
    methods.sort(key=lambda method: -(method.portability("best") or 0))
    return Problem(parts, platforms, methods, bases or ["best"])


def _measured(entry: Entry, fastest: Entry, ceilings: Ceilings) -> Cell:
    efficiency = {"best": rate_of(entry) / (rate_of(fastest) or 1)}
    if (share := ceilings.share_of(entry)) is not None:
        efficiency["ceiling"] = share
    return Cell(MEASURED, efficiency, entry)
