"""Sphinx's settings. ci/docs builds the site, with the repository's root as the source folder."""

import os
import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path[:0] = [str(ROOT / "docs/extensions"), str(ROOT / "python")]

project = "Sluice"
(release,) = re.findall(r"project\(Sluice VERSION ([0-9.]+)", (ROOT / "CMakeLists.txt").read_text())
version = release

extensions = [
    "breathe",
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.napoleon",
    # These are in docs/extensions.
    "cpp_reference",
    "python_reference",
    "repository_links",
]

root_doc = "docs/index"
include_patterns = ["README.md", "CHANGELOG.md", "CONTRIBUTING.md", "docs/**.md"]
# Sphinx would otherwise walk through the build folders.
exclude_patterns = ["build*", ".git"]
myst_heading_anchors = 6
# With this, the file of an `<img>` is checked and copied too.
myst_enable_extensions = ["html_image"]
highlight_language = "text"

breathe_projects = {"sluice": os.environ["DOCS_BUILD"] + "/xml"}
breathe_default_project = "sluice"
cpp_index_common_prefix = ["sluice::"]
maximum_signature_line_length = 90
toc_object_entries_show_parents = "hide"

# The reference is built without the compiled module and without the package's dependencies.
autodoc_mock_imports = ["sluice._native", "ml_dtypes", "numpy", "torch", "tqdm"]
autodoc_default_options = {
    "members": True,
    "undoc-members": True,
    "special-members": "__add__,__contains__,__dlpack__,__getitem__,__iter__,__len__",
    # All inherited members except those of these classes.
    "inherited-members": "tuple,BaseException",
}
autodoc_member_order = "bysource"
autodoc_preserve_defaults = True
default_role = "py:obj"

html_theme = "furo"
html_title = f"Sluice {release}"
html_static_path = ["static"]
html_css_files = ["site.css"]
html_copy_source = False
html_show_copyright = False
