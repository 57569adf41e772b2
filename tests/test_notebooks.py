"""The notebooks run, use the public API alone, and are committed with their outputs."""

import ast
import re
from importlib import import_module
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
SHORTEST = "2_hidden_sweep"  # CI has time for this one alone.
PUBLIC = {"bdr_jax": "bdr_jax", "bdr_agents": "bdr_agents", "plots": "bdr_jax.plots"}
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def outputs(notebook):
    return [output for cell in code_cells(notebook) for output in cell.outputs]


def assert_plots_show(notebook):
    drawing = [
        cell for cell in code_cells(notebook) if re.search(r"plots\.(?!\w+_frame)", cell.source)
    ]
    assert drawing
    for cell in drawing:
        assert any("image/png" in output.get("data", {}) for output in cell.outputs), cell.source


def private_uses(source):
    found = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            found += [a.name for a in node.names if a.name.startswith("bdr_") and "." in a.name]
        elif isinstance(node, ast.ImportFrom) and node.module.startswith("bdr_"):
            names = [f"{node.module}.{alias.name}" for alias in node.names]
            found += [name for name in names if name != "bdr_jax.plots"]
        elif isinstance(node, ast.Attribute):
            module = PUBLIC.get(ast.unparse(node.value))
            if node.attr[0] == "_" or (module and node.attr not in import_module(module).__all__):
                found.append(ast.unparse(node))
    return found


def test_a_private_use_is_recognised():
    source = (
        "import bdr_jax.core\nfrom bdr_jax import plots, api\nenv._knobs\nplots.style\nplots.ladder"
    )
    assert private_uses(source) == ["bdr_jax.core", "bdr_jax.api", "env._knobs", "plots.style"]
    assert len(NOTEBOOKS) == 6


@each_notebook
def test_it_is_committed_whole_and_uses_public_names_alone(path):
    notebook = nbformat.read(path, 4)
    cells = code_cells(notebook)
    assert private_uses("\n".join(cell.source for cell in cells)) == []
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert_plots_show(notebook)
    assert [
        o for o in outputs(notebook) if o.output_type == "error" or o.get("name") == "stderr"
    ] == []
    assert path.stat().st_size < 1_000_000


@pytest.mark.slow
@pytest.mark.parametrize(
    "path",
    [pytest.param(p, marks=[pytest.mark.full] * (p.stem != SHORTEST)) for p in NOTEBOOKS],
    ids=lambda path: path.stem,
)
def test_it_runs_at_a_reduced_size(path, tmp_path, monkeypatch):
    monkeypatch.setenv("BDR_QUICK", "1")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    notebook = nbformat.read(path, 4)
    NotebookClient(notebook, timeout=900, resources={"metadata": {"path": tmp_path}}).execute()
    assert_plots_show(notebook)
