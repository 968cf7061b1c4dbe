from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parent.parent / "notebooks").glob("*.ipynb"))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs_and_has_its_outputs_stored(path, tmp_path):
    def cells_with_results(notebook):
        code = [cell for cell in notebook.cells if cell.cell_type == "code"]
        return [sum("data" in output for output in cell.outputs) for cell in code]

    notebook = nbformat.read(path, as_version=4)
    stored = cells_with_results(notebook)
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    assert any(stored)
    assert cells_with_results(notebook) == stored
