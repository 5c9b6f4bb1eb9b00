"""Makes the C++ reference from Doxygen's XML, and checks that the reference is complete.

A declaration is public if it is in the namespace `sluice`, outside `sluice::detail`, and not
between `/// @cond` and `/// @endcond`. A page in docs/reference lists declarations in a block:

    ```{cpp-api}
    Storage
    read in transfer.hpp
    ```

A name stands for all its overloads, and `in` keeps only those of one header. As a script, this
file reports each public declaration or parameter that has no comment, or that no page lists.
"""

import functools
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, parse

PAGES = Path(__file__).resolve().parents[1] / "reference"
BLOCK = re.compile(r"^```\{cpp-api\}\n(.*?)^```$", re.MULTILINE | re.DOTALL)


class Declaration(NamedTuple):
    name: str
    header: str
    xml: Element


def text_of(element: Element | None) -> str:
    return "" if element is None else "".join(element.itertext()).strip()


def compound(identifier: str) -> Element:
    return parse(Path(os.environ["DOCS_BUILD"], "xml", f"{identifier}.xml")).getroot()[0]


def location_of(element: Element) -> dict[str, str]:
    return element.findall("location")[0].attrib


@functools.cache
def declarations() -> list[Declaration]:
    """Returns what the namespace `sluice` declares, without template specializations."""
    namespace = compound("namespacesluice")
    elements = [compound(inner.attrib["refid"]) for inner in namespace.findall("innerclass")]
    found = []
    for element in [*elements, *namespace.iter("memberdef")]:
        name = text_of(element.find("compoundname")) or text_of(element.find("name"))
        header = location_of(element)["file"].removeprefix("sluice/")
        if name.startswith("operator") or "<" not in name:
            found.append(Declaration(name.removeprefix("sluice::"), header, element))
    return found


def listed_by(line: str) -> list[Declaration]:
    name, _, header = line.partition(" in ")
    return [each for each in declarations() if each.name == name and header in ("", each.header)]


def undocumented(name: str, element: Element, parent: Element | None = None) -> Iterator[str]:
    """Yields a message for each part of a declaration that lacks a comment."""
    if re.search(r"=\s*(default|delete)$", text_of(element.find("argsstring"))):
        return
    located = element if parent is None else parent
    place = "core/include/{file}:{line}".format(**location_of(located))
    if not text_of(element.find("briefdescription")) + text_of(element.find("detaileddescription")):
        yield f"{place}: {name} is undocumented"
    described = element.iterfind("detaileddescription//parameterlist[@kind='param']//parametername")
    missing = {text_of(each) for each in element.iterfind("param/declname")}
    for parameter in sorted(missing - {text_of(each) for each in described}):
        yield f"{place}: the parameter {parameter} of {name} is undocumented"
    for value in element.iterfind("enumvalue"):
        yield from undocumented(f"{name}::{text_of(value.find('name'))}", value, element)
    for member in element.iterfind("sectiondef/memberdef[@prot='public']"):
        if member.get("kind") != "friend":
            yield from undocumented(f"{name}::{text_of(member.find('name'))}", member)
    for inner in element.iterfind("innerclass[@prot='public']"):
        yield from undocumented(text_of(inner), compound(inner.attrib["refid"]))


def faults() -> Iterator[str]:
    listed: list[Declaration] = []
    for page in sorted(PAGES.glob("*.md")):
        for line in "".join(BLOCK.findall(page.read_text())).splitlines():
            listed += listed_by(line)
            if not listed_by(line):
                yield f"docs/reference/{page.name}: the headers do not declare {line}"
    for each in declarations():
        yield from undocumented(each.name, each.xml)
        if each not in listed:
            yield f"core/include/sluice/{each.header}: no page in docs/reference lists {each.name}"


def directive_for(declaration: Declaration) -> str:
    kind, name = declaration.xml.attrib["kind"], f"sluice::{declaration.name}"
    if kind in ("class", "struct"):
        return f"```{{doxygen{kind}}} {name}\n:members:\n```"
    return f"```{{doxygen{kind}}} {name}{text_of(declaration.xml.find('argsstring'))}\n```"


def expand_blocks(_app: Any, _page: str, source: list[str]) -> None:
    """Replaces each `cpp-api` block with Breathe's directives."""

    def expanded(block: re.Match[str]) -> str:
        listed = [each for line in block[1].splitlines() for each in listed_by(line)]
        return "\n".join(map(directive_for, listed))

    source[0] = BLOCK.sub(expanded, source[0])


def keep_indentation(_app: Any) -> None:
    """Gives each space in a code block its own element. Breathe drops an element of several."""
    start = '<highlight class="normal">'
    for file in Path(os.environ["DOCS_BUILD"], "xml").glob("*.xml"):
        text = file.read_text()
        file.write_text(re.sub("<sp/>(?=<sp/>)", f"<sp/></highlight>{start}", text))


def setup(app: Any) -> None:
    app.connect("builder-inited", keep_indentation)
    app.connect("source-read", expand_blocks)


if __name__ == "__main__":
    sys.exit("\n".join(dict.fromkeys(faults())) or None)
