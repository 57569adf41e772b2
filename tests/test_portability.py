"""Early releases of Python 3.12 leak a comprehension's variable into its neighbours."""

import ast
import symtable
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
INLINED = (ast.ListComp, ast.SetComp, ast.DictComp)


def shadowed_globals(source):
    """Names that one function uses both as a comprehension's variable and as the module's."""
    module = set(symtable.symtable(source, "source", "exec").get_identifiers())
    functions = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.FunctionDef))
    found = set()
    for function in functions:
        bound, inside = set(), set()
        for node in ast.walk(function):
            if isinstance(node, INLINED):
                own = {name.id for loop in node.generators for name in names_in(loop.target)}
                bound |= own
                inside |= {name for name in names_in(node) if name.id in own}
        outside = [name for name in names_in(function) if name not in inside]
        local = {name.id for name in outside if isinstance(name.ctx, ast.Store)}
        found |= bound & module & {name.id for name in outside} - local
    return found


def names_in(node):
    return [name for name in ast.walk(node) if isinstance(name, ast.Name)]


def test_the_pattern_is_recognised():
    source = "from m import f\ndef g(xs):\n    return [f.a for f in xs], [f(x) for x in xs]"
    assert shadowed_globals(source) == {"f"}


@pytest.mark.parametrize("folder", ["bdr_jax", "agents"])
def test_no_comprehension_shadows_a_global_in_use(folder):
    for path in (ROOT / folder).rglob("*.py"):
        assert not shadowed_globals(path.read_text(encoding="utf-8")), path
