"""Checks that the Python reference is complete.

Each name in the `__all__` of a public module must be on a page. Each object on a page needs a
docstring that describes all its parameters.
"""

import dataclasses
import importlib
import inspect
import logging
import re
from typing import Any

MODULES = ["sluice", "sluice.torch", "sluice.torch.distributed"]
# Only Sluice constructs these classes, so the reference does not show their parameters.
NOT_CONSTRUCTED = {
    "ArrayInfo",
    "PrefetchLoader",
    "Receipt",
    "Request",
    "TensorMeta",
    "TensorSlices",
}
log = logging.getLogger("sphinx.sluice")


def check_docstring(
    _app: Any, kind: str, name: str, value: Any, _options: Any, lines: list[str]
) -> None:
    text = "\n".join(lines).strip()
    # Python makes up a docstring for a named tuple, for its fields and for a dataclass.
    if text.startswith(("Alias for field", name.rpartition(".")[2] + "(")):
        log.warning("%s is undocumented", name)
    if kind in ("class", "exception"):
        # The fields of a dataclass are checked as its attributes.
        if value.__name__ in NOT_CONSTRUCTED or dataclasses.is_dataclass(value):
            return
        value = value.__init__
    if inspect.isfunction(value) or inspect.ismethod(value):
        documented = re.findall(r"^:(?:param|keyword) [\\*]*(\w+): \S", text, re.MULTILINE)
        parameters = set(inspect.signature(value).parameters) - {"self", "cls"}
        for parameter in sorted(parameters.difference(documented)):
            log.warning("the parameter %s of %s is undocumented", parameter, name)
        for parameter in sorted(set(documented) - parameters):
            log.warning("%s has no parameter %s", name, parameter)


def check_described(_app: Any, tree: Any) -> None:
    """Looks at the page, since autodoc has no event for an attribute that lacks a comment."""
    for entry in tree.findall(lambda node: node.tagname == "desc" and node["domain"] == "py"):
        signature, content = entry[0], entry[-1]
        if all(child.tagname in ("desc", "index") for child in content):
            log.warning("%s is undocumented", signature["ids"][0])


def hide_constructor(_app: Any, _kind: str, name: str, *_rest: Any) -> tuple[str, None] | None:
    return ("", None) if name.rpartition(".")[2] in NOT_CONSTRUCTED else None


def unlink_bytes(_app: Any, tree: Any) -> None:
    """Sphinx would link the built-in type `bytes` to the property `Receipt.bytes`."""
    for link in list(tree.findall(lambda node: "reftarget" in getattr(node, "attributes", ()))):
        if (link.get("reftype"), link["reftarget"]) == ("class", "bytes"):
            link.replace_self(link.children)


def check_listed(app: Any, environment: Any) -> None:
    mock = importlib.import_module("sphinx.ext.autodoc.mock").mock
    with mock(app.config.autodoc_mock_imports):
        for module in MODULES:
            for name in importlib.import_module(module).__all__:
                if f"{module}.{name}" not in environment.domains["py"].objects:
                    log.warning("no page in docs/reference lists %s.%s", module, name)


def setup(app: Any) -> None:
    # By then Napoleon has turned `Args:` into `:param`.
    app.connect("autodoc-process-docstring", check_docstring, priority=900)
    app.connect("autodoc-process-signature", hide_constructor)
    app.connect("doctree-read", check_described)
    app.connect("doctree-read", unlink_bytes)
    app.connect("env-check-consistency", check_listed)
