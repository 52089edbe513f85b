"""The manual's examples of users' own models run, and each gives the verdict that it is there to show."""

import re
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "extending.md"


def test_examples_run_in_order():
    setup, *examples, holdout = re.findall(r"```python\n(.*?)```", text := PAGE.read_text(encoding="utf-8"), re.DOTALL)
    exec(setup, namespace := {})
    assert len(examples) == text.count("\n## ") - 2
    for example in examples:
        exec(example, namespace)
        assert "matches_reference" in set(namespace.pop("result").verdicts["claim"])
    exec(holdout, namespace)
    assert set(namespace["result"].tables["holdout"]["class"]) == {"all", "7", "8", "9"}
