"""The notebooks and the README example run, including their assertions."""

import re
import runpy
from pathlib import Path

import jupytext
import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("path", sorted((ROOT / "notebooks").glob("*.py")), ids=lambda path: path.stem)
def test_notebook_runs_and_has_question_figure_and_conclusion(path):
    cells = jupytext.read(path).cells
    assert cells[0].source.splitlines()[0].endswith("?")
    assert cells[-1].source.startswith("**Found:**")
    plt.close("all")
    runpy.run_path(path)
    assert plt.get_fignums()
    plt.close("all")


def test_readme_example_writes_report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    [example] = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(encoding="utf-8"), re.DOTALL)
    exec(example, {})
    assert len(list(tmp_path.rglob("report.html"))) == 1
