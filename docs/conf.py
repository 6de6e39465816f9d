"""Sphinx's settings for the site. From the root of the repository: sphinx-build -W -c docs . build/site

The sources are read where they lie, so that one link works both in the repository and on the site.
"""

import re
import shutil
from functools import cached_property
from pathlib import Path

import ufosym

DOCS = Path(__file__).parent
SECTION = re.compile(r"^## `(ufosym[\w.]*)`$", re.MULTILINE)  # docs/api.md has one for each public module.

project, release = "ufosym", ufosym.__version__
extensions = ["myst_nb", "sphinx.ext.autodoc", "numpydoc"]
include_patterns = ["index.md", "CONTRIBUTING.md", "CHANGELOG.md", "docs", "docs/**", "notebooks", "notebooks/*.ipynb"]
html_theme, html_title, html_copy_source, html_show_copyright = "furo", "ufosym", False, False
default_role, smartquotes = "literal", False
myst_heading_anchors = 4
nb_execution_mode = "off"  # The notebooks hold their outputs, and the tests run them.
autodoc_default_options = {"members": True, "undoc-members": True, "inherited-members": "object,tuple,BaseException"}
autodoc_member_order, autodoc_typehints = "bysource", "none"
numpydoc_show_class_members, numpydoc_attributes_as_param_list = False, True
toc_object_entries = False  # Copying them for every sidebar takes a quarter of the time, and docs/api.md lists them.


def write_reference(app):
    """A page of docstrings for each public module."""
    shutil.rmtree(DOCS / "reference", ignore_errors=True)
    (DOCS / "reference").mkdir()
    for module in SECTION.findall((DOCS / "api.md").read_text(encoding="utf-8")):
        page = f"{module}\n{'=' * len(module)}\n\n.. automodule:: {module}\n"
        (DOCS / "reference" / f"{module}.rst").write_text(page, encoding="utf-8")


def link_names(app, page, source):
    """Each name in the tables of docs/api.md links to its docstring, so a name with none fails the build."""
    if page == "docs/api":
        text, *sections = SECTION.split(source[0])
        for module, body in zip(sections[::2], sections[1::2]):
            text += f"## `{module}`" + re.sub(r"(?m)^\| (`(\w+)[^`]*`)", rf"| [\1](#{module}.\2)", body)
        source[0] = text


def skip_member(app, owner, name, member, is_skipped, options):
    """A class's fields are in its docstring, and the methods that come from scikit-learn are documented there."""
    is_field = owner != "module" and not (callable(member) or isinstance(member, property | cached_property))
    home = getattr(member, "__module__", None) or "ufosym"
    return True if is_field or not home.startswith("ufosym") or name.endswith("_request") else None


def setup(app):
    app.connect("builder-inited", write_reference)
    app.connect("source-read", link_names)
    app.connect("autodoc-skip-member", skip_member)
