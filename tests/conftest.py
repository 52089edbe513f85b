import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

# Set before JAX is imported, and inherited by the processes that tests start.
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(Path(__file__).parents[1] / ".jax_cache"))
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
os.environ.setdefault("MPLBACKEND", "agg")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def compilations():
    """The name of each function that JAX lowers during the test, even if the persistent cache holds its executable."""
    from jax import monitoring

    function_names = []

    def record_compilation(event, *_, fun_name="", **__):
        if event.endswith("jaxpr_to_mlir_module_duration"):
            function_names.append(fun_name)

    monitoring.register_event_duration_secs_listener(record_compilation)
    yield function_names
    monitoring.unregister_event_duration_listener(record_compilation)


@pytest.fixture(scope="session")
def _loans():
    rng, row_count = np.random.default_rng(1), 300
    income, debt, region = (
        rng.normal(50, 10, row_count),
        rng.normal(0, 1, row_count),
        rng.choice(["north", "south"], row_count),
    )
    signal = (50 - income) / 10 + debt + (region == "south")
    return pd.DataFrame(
        {
            "date": pd.bdate_range("2020-01-01", periods=row_count),
            "income": income,
            "debt": debt,
            "region": region,
            "default": np.where(signal + rng.logistic(size=row_count) > 0.5, "yes", "no"),
            "loss": 100 + 10 * signal + rng.normal(0, 8, row_count),
        },
        index=pd.RangeIndex(1000, 1000 + row_count, name="loan"),
    )


@pytest.fixture
def loans(_loans):
    """Dated rows with numeric and text features, and the targets ``default`` and ``loss``."""
    return _loans.copy()


@pytest.fixture(scope="session")
def simulate_autoregression():
    """A function that returns a stationary AR(1) series with unit variance."""

    def simulate(rng, count, persistence):
        shocks = rng.normal(size=count)
        shocks[0] /= np.sqrt(1 - persistence**2)
        return lfilter([np.sqrt(1 - persistence**2)], [1, -persistence], shocks)

    return simulate
