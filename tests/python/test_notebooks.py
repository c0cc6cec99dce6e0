"""Each notebook runs, draws, and bears out what its prose says."""

from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

CLAIMS = {
    "1-ulysses-and-ring": """
assert list(sent.idxmin(axis=1)) == 3 * ["ring"] + 3 * ["Ulysses"]
""",
    "2-planning-a-run": """
""",
    "3-comparing-purchases": """
assert owned[40] > costs["rent H100"] > owned[50]
""",
    "4-calibrating": """
""",
}


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parents[2].glob("notebooks/*.ipynb")), ids=lambda path: path.stem
)
def test_notebook(path):
    notebook = nbformat.read(path, as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells), "saved outputs go stale; clear them"
    notebook.cells.append(nbformat.v4.new_code_cell(CLAIMS[path.stem]))
    NotebookClient(notebook).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("image/png" in output.get("data", {}) for output in outputs)
