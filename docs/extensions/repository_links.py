"""Makes links to the repository's files and folders work in the site, as they do on GitHub.

A linked source file gets a page that shows its text, and a linked folder gets a page that lists
its contents. A JSON or binary file is a download. MyST checks the links between pages; this
extension checks all other relative links.
"""

import functools
import html
import importlib
import logging
import posixpath
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

ROOT = Path(__file__).resolve().parents[2]
DOWNLOADS = (".json", ".pdf", ".png", ".svg")
LANGUAGES = {".c": "c", ".h": "c", ".cpp": "cpp", ".hpp": "cpp", ".py": "python", ".toml": "toml"}
log = logging.getLogger("sphinx.sluice")
linked: set[str] = set()


@functools.cache
def files() -> list[str]:
    """Returns the repository's files. An ignored file would be missing from another checkout."""
    command = ["git", "ls-files", "--cached", "--others", "--exclude-standard"]
    names = subprocess.check_output(command, cwd=ROOT, text=True).splitlines()
    return [name for name in names if (ROOT / name).exists()]


def entries_of(folder: str) -> list[str]:
    inside = (name.removeprefix(f"{folder}/") for name in files() if name.startswith(f"{folder}/"))
    return sorted({"".join(name.partition("/")[:2]) for name in inside})


def resolve_links(app: Any, tree: Any) -> None:
    page = app.env.docname
    reference = importlib.import_module("docutils.nodes").reference
    for link in list(tree.findall(lambda node: "reftarget" in getattr(node, "attributes", ()))):
        is_to_page = link.get("refdomain") == "doc" and link["reftarget"] in app.env.found_docs
        if link.get("reftype") != "myst" or is_to_page:
            continue
        if link.line is None:
            # MyST leaves such a node for `#anchor` when the page has no matching heading.
            log.warning("%s.md: the link to #%s is broken", page, link["reftarget"])
            link.replace_self(link.children)
            continue
        if link.get("refdomain") == "doc":
            path = link["reftarget"] + ".md"
        else:
            target = unquote(link["reftarget"]).partition("#")[0]
            path = posixpath.normpath(posixpath.join(posixpath.dirname(page), target))
        if path not in files() and not entries_of(path):
            log.warning("%s.md:%s: the link to %s is broken", page, link.line, path)
            link.replace_self(link.children)
        elif not path.endswith(DOWNLOADS):
            linked.add(path)
            address = app.builder.get_relative_uri(page, f"files/{path}")
            link.replace_self(reference("", "", *link.children, refuri=address))


def linked_pages(app: Any) -> Iterator[tuple[str, dict[str, str], str]]:
    for path in sorted(linked):
        text = "\n".join(entries_of(path)) or (ROOT / path).read_text()
        code = app.builder.highlighter.highlight_block(
            text, LANGUAGES.get(Path(path).suffix, "text"), force=True
        )
        title = html.escape(path)
        yield f"files/{path}", {"title": title, "body": f"<h1>{title}</h1>{code}"}, "page.html"


def write_entry_page(app: Any, _failure: Exception | None) -> None:
    """The site has the repository's layout, so its first page is in docs/."""
    redirect = '<!DOCTYPE html><meta http-equiv="refresh" content="0; url=docs/index.html">\n'
    Path(app.outdir, "index.html").write_text(redirect)


def setup(app: Any) -> None:
    # Sphinx collects the downloads at the default priority, 500.
    app.connect("doctree-read", resolve_links, priority=400)
    app.connect("html-collect-pages", linked_pages)
    app.connect("build-finished", write_entry_page)
