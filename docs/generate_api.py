"""Writes docs/api.md from the docstrings: `python docs/generate_api.py [FILE]`."""

import inspect
import re
import sys
from importlib import import_module
from pathlib import Path

MODULES = [
    "fastnn",
    "fastnn.models",
    "fastnn.inspection",
    "fastnn.analysis",
    "fastnn.plot",
    "fastnn.datasets",
    "fastnn.kernels",
    "fastnn.reference",
]

INTRODUCTION = """# API reference

Every public name, from its docstring. `make docs` writes this page, so edit the docstrings instead.
The estimators also have scikit-learn's usual methods, such as `get_params` and `score`."""


class Verbatim(str):
    """Shows in a signature without quotes."""

    __repr__ = str.__str__


def signature(thing):
    """As a caller writes it: no `self` and no annotations."""
    try:
        parameters = inspect.signature(thing).parameters.values()
    except ValueError:  # a subclass of dict or of an exception
        return ""
    plain = []
    for parameter in parameters:
        default = parameter.default
        if inspect.isfunction(default):  # its repr holds an address
            default = Verbatim(default.__name__)
        if parameter.name != "self":
            plain.append(parameter.replace(annotation=parameter.empty, default=default))
    return str(inspect.Signature(plain))


def prose(docstring):
    """Outside code, Markdown must not take `<` for a tag or `*` for emphasis."""
    paragraphs = []
    for paragraph in inspect.cleandoc(docstring or "").split("\n\n"):
        if re.search(r"^(>>>|    |-{3,}$)", paragraph, re.MULTILINE):
            paragraphs.append(f"```text\n{paragraph}\n```")
        else:
            parts = re.split(r"(`[^`]*`)", paragraph)
            parts[::2] = [re.sub(r"([<*])", r"\\\1", part) for part in parts[::2]]
            paragraphs.append("".join(parts))
    return "\n\n".join(paragraphs)


def members(cls, public):
    """Documented methods and properties, apart from those listed under a public base class."""
    covered = {base for other in public if other in cls.__mro__[1:] for base in other.__mro__}
    seen = set()
    for base in cls.__mro__:
        if base in covered or not base.__module__.startswith("fastnn"):
            continue
        for name, member in vars(base).items():
            if name in seen or (name.startswith("_") and name != "__call__"):
                continue
            if isinstance(member, property) and member.__doc__:
                yield name, member.__doc__
            elif callable(method := getattr(base, name, None)) and method.__doc__:
                yield name + signature(method), method.__doc__
            else:
                continue
            seen.add(name)


def entry(name, thing, public):
    yield f"### `{name}`"
    if not callable(thing):
        yield f"A `{type(thing).__name__}`."
        return
    has_init = inspect.isclass(thing) and inspect.isfunction(thing.__init__)
    yield f"```py\n{name}{signature(thing.__init__ if has_init else thing)}\n```"
    yield prose(thing.__doc__)
    if inspect.isclass(thing):
        if base := next((base for base in thing.__mro__[1:] if base in public), None):
            yield f"A kind of `{base.__name__}`."
        for heading, docstring in members(thing, public):
            yield f"- **`{heading}`**  \n  " + prose(docstring).replace("\n", "\n  ")


def page():
    modules = [import_module(name) for name in MODULES]
    contents = {m: {name: getattr(m, name) for name in m.__all__} for m in modules}
    public = [x for names in contents.values() for x in names.values() if inspect.isclass(x)]
    yield INTRODUCTION
    yield " · ".join(f"[`{name}`](#{name.replace('.', '')})" for name in MODULES)
    listed = set()
    for module, names in contents.items():
        yield f"## `{module.__name__}`"
        yield prose(module.__doc__)
        for name, thing in sorted(names.items(), key=lambda item: item[0].lower()):
            if not inspect.ismodule(thing) and id(thing) not in listed:
                listed.add(id(thing))
                yield from entry(name, thing, public)


if __name__ == "__main__":
    target = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).with_name("api.md")
    text = "\n\n".join(block for block in page() if block)
    target.write_text(re.sub(r"(?m)^ +$", "", text) + "\n", encoding="utf-8")
