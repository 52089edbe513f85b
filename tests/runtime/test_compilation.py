"""Compiler options that the installed JAX does not support are omitted."""

import subprocess
import sys


def test_fits_succeed_with_unknown_compiler_option():
    """The selected options are cached for the life of a process, so this needs a new one."""
    script = """
import numpy as np
from comparisons import BayesianRegressor, EvidentialRegressor
from comparisons.runtime import compilation
expected = dict(compilation.select_compiler_options())
compilation.select_compiler_options.cache_clear()
compilation.CPU_OPTIONS["xla_cpu_nonexistent_option"] = True
x = (rng := np.random.default_rng(0)).normal(size=(60, 2))
y = x[:, 0] + 0.3 * rng.normal(size=60)
for model in (EvidentialRegressor(), BayesianRegressor(progress=False)):
    assert model.set_params(hidden=(4,), random_state=0).fit(x, y).score(x, y) > 0.8
assert compilation.select_compiler_options() == expected
"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
