"""Whether a statistic's value for one draw and row depends on that draw and row alone.

Draws are weighted, so a statistic that averages them, such as ``p - p.mean(0)``, does not have the expectation that
its author means. Simulation cannot test a formula with it.
"""

from typing import Any

import numpy as np

from hierarchy.verification.accumulator import Statistic
from hierarchy.verification.simulation import Simulation

MIXES_DRAWS = (
    "the statistic's value for one draw depends on other draws, as with `.mean(0)`, but the draws are weighted; "
    "use a closed form, such as the distribution's `mean`, instead"
)
MIXES_ROWS = "the statistic's value for one row depends on other rows, whose draws have other weights"

_PROBE_DRAW_COUNT = 2**10


def find_nonlocal_dependence(simulation: Simulation, statistic: Statistic) -> str:
    """Overwrite some draws, or rows, and return the reason if the values of the others change; otherwise ``""``."""
    draws = next(simulation.sample_blocks(_PROBE_DRAW_COUNT, seed=0))
    probes: list[tuple[str, Any, Any, Any]] = [(MIXES_DRAWS, np.s_[1::2,], np.s_[:1,], np.s_[..., ::2])]
    if simulation.batch_shape:
        probes.append((MIXES_ROWS, np.s_[:, 1:], np.s_[:, :1], np.s_[:1,]))
    with np.errstate(all="ignore"):
        expected = draws.evaluate(statistic)[0]
        if not np.array_equal(draws.evaluate(statistic)[0], expected, equal_nan=True):
            return ""  # it draws random numbers of its own, so a change would not indicate dependence
        for reason, index, source, unchanged in probes:
            actual = draws.replace_values(index, source).evaluate(statistic)[0]
            if not np.allclose(actual[unchanged], expected[unchanged], rtol=1e-9, atol=0, equal_nan=True):
                return reason
    return ""
