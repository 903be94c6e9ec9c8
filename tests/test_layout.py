"""What import-linter cannot see: the rest of fastnn keeps out of a model's insides."""

import ast
from pathlib import Path

import fastnn as nn

PACKAGE = Path(nn.__file__).parent


def test_only_the_model_uses_its_private_names():
    model = nn.Sequential([nn.Dense(1)])
    private = {name for name in dir(model) if name.startswith("_") and not name.startswith("__")}
    assert "_network" in private
    reaching_in = [
        f"{path.relative_to(PACKAGE)}:{node.lineno}"
        for path in PACKAGE.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if name_used_from_outside(node) in private
    ]
    assert reaching_in == []


def name_used_from_outside(node):
    if isinstance(node, ast.Attribute) and ast.unparse(node.value) != "self":
        return node.attr
    return node.value if isinstance(node, ast.Constant) else None  # as getattr or vars take it
