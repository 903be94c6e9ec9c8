"""Sphinx's settings. `make docs` builds the manual, with the whole repository as its source."""

import inspect
import json
import re

from sphinx.ext import napoleon
from sphinx.util.inspect import stringify_signature
from sphinx.util.logging import getLogger

import fastnn
import fastnn.inspection

project, release = "fastnn", fastnn.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc"]

root_doc = "README"
source_suffix = {".md": "markdown", ".ipynb": "markdown"}  # see `notebook_as_page`
include_patterns = ["*.md", ".ci/*.md", "docs/**", "notebooks/*.ipynb"]
exclude_patterns = [".git", ".venv*", "build"]
myst_heading_anchors = 4
smartquotes = False

default_role = "code"  # docstrings quote code as Markdown does
add_module_names = False
autodoc_typehints = "none"
autodoc_inherit_docstrings = False
autodoc_preserve_defaults = True
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"fastnn {release}"
html_show_copyright = html_copy_source = False


def exports(module):
    return {name: getattr(module, name) for name in module.__all__}


MODULES = [fastnn, fastnn.inspection, *filter(inspect.ismodule, exports(fastnn).values())]
CLASSES = [x for module in MODULES for x in exports(module).values() if inspect.isclass(x)]

autodoc_default_options = {
    "members": True,
    "special-members": "__call__",
    "show-inheritance": True,
    # A class lists what it inherits, up to the first base that has an entry of its own or is
    # for fastnn's own use.
    "inherited-members": ",".join(["Stateful", *(cls.__name__ for cls in CLASSES)]),
}


def listed_elsewhere(module):
    """What `fastnn` itself exports is listed there alone."""
    above = {} if module is fastnn else exports(fastnn)
    return [name for name, thing in exports(module).items() if above.get(name) is thing]


def notebook_as_page(app, page, source):
    def as_markdown(cell):
        text = "".join(cell["source"])
        language = "cython" if text.startswith("%%cython") else "python"
        return f"```{language}\n{text}\n```" if cell["cell_type"] == "code" else text

    if page.startswith("notebooks/"):
        source[0] = "\n\n".join(map(as_markdown, json.loads(source[0])["cells"]))


def add_directives(app, page, source):
    """They are added here so that the pages stay plain Markdown in the repository."""
    if page in ("README", "docs/lessons/README"):  # the pages in its table make the menu
        rows = "".join(re.findall(r"(?m)^\|.*", source[0]))
        pages = "\n".join(re.findall(r"\]\(([\w./-]+)\.(?:md|ipynb)\)", rows))
        source[0] += f"\n```{{toctree}}\n:hidden:\n{pages}\n```\n"
    if page == "docs/api":
        for module in MODULES:
            directive = f".. automodule:: {module.__name__}\n"
            directive += f"   :exclude-members: {', '.join(listed_elsewhere(module))}"
            source[0] += f"\n## {module.__name__}\n\n```{{eval-rst}}\n{directive}\n```\n"


def skip_foreign_members(app, what, name, member, skip, options):
    """Such as the methods of dict and of scikit-learn's base classes."""
    function = getattr(member, "fget", member)
    return None if (getattr(function, "__module__", None) or "").startswith("fastnn") else True


def show_public_base(app, name, cls, options, bases):
    known = (b for b in cls.__mro__[1:] if b in CLASSES or not b.__module__.startswith("fastnn"))
    bases[:] = [next(known)]


def take_signature_from_init(app, what, name, thing, options, signature, returns):
    """Sphinx prefers `__new__`, which in a layer takes any arguments."""
    if what == "class" and signature == "(*args, **kwargs)":
        init = inspect.signature(thing.__init__)
        init = init.replace(parameters=list(init.parameters.values())[1:])
        return stringify_signature(init, show_annotation=False), None


def to_restructured_text(app, what, name, thing, options, lines):
    # As an extension, napoleon would also take a property's words before a colon for its type.
    lines[:] = napoleon.NumpyDocstring(lines).lines()
    # Outside code, |W| would be a substitution.
    lines[:] = [re.sub(r"(`[^`]*`)|\|", lambda found: found[1] or r"\|", line) for line in lines]


def check_reference(app, env):
    for module in MODULES:
        for name, thing in exports(module).items():
            path = f"{module.__name__}.{name}"
            is_due = name != "__version__" and name not in listed_elsewhere(module)
            if is_due and not (path in env.domains["py"].objects and thing.__doc__):
                getLogger(__name__).warning(f"{path} has no docstring or is not in the reference")


def setup(app):
    app.connect("source-read", notebook_as_page)
    app.connect("source-read", add_directives)
    app.connect("autodoc-skip-member", skip_foreign_members)
    app.connect("autodoc-process-bases", show_public_base)
    app.connect("autodoc-process-signature", take_signature_from_init)
    app.connect("autodoc-process-docstring", to_restructured_text)
    app.connect("env-check-consistency", check_reference)
