"""Tasks with a known p(x) or μ(x), for checking the coverage of intervals and for refits on new samples."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

type InputSampler = Callable[[int, np.random.Generator], dict[str, np.ndarray]]


@dataclass(frozen=True)
class Simulator:
    """``truth(features)`` gives μ(x) shaped (rows,) if there is ``noise``, and otherwise p(x) shaped (rows, classes).

    Test inputs extend beyond the training inputs, as they do in the papers.
    """

    training_inputs: InputSampler
    test_inputs: InputSampler
    truth: Callable[[pd.DataFrame], np.ndarray]
    noise: Callable[[pd.DataFrame, np.random.Generator], np.ndarray] | None = None

    @property
    def task(self) -> str:
        return "regression" if self.noise else "classification"

    def table(self, rows: int, seed: int | np.random.Generator = 0, *, test: bool = False) -> pd.DataFrame:
        """Return the features, and the target in the column ``y``."""
        rng = np.random.default_rng(seed).spawn(2)[test]
        features = pd.DataFrame((self.test_inputs if test else self.training_inputs)(rows, rng))
        truth = self.truth(features)
        y = truth + self.noise(features, rng) if self.noise else rng.multinomial(1, truth).argmax(axis=1)
        return features.assign(y=y)

    def __call__(self, rows: int, rng: np.random.Generator) -> tuple[pd.DataFrame, pd.Series]:
        """Return the features and target of a new training set, for the ``resampling`` of a refit estimator."""
        table = self.table(rows, rng)
        return table.drop(columns="y"), table["y"]


def _build_uniform_sampler(low: float, high: float) -> InputSampler:
    return lambda row_count, rng: {"x": rng.uniform(low, high, row_count)}


def _get_x(features: pd.DataFrame) -> np.ndarray:
    return features["x"].to_numpy()


def _stack_binary_probabilities(probability: np.ndarray) -> np.ndarray:
    return np.column_stack([1 - probability, probability])


def _build_borrower_sampler(unemployment: float) -> InputSampler:
    return lambda row_count, rng: {
        "credit_score": rng.normal(680, 60, row_count),
        "debt_to_income": rng.beta(3, 6, row_count),
        "loan_to_value": rng.uniform(0.4, 1.1, row_count),
        "unemployment": rng.normal(unemployment, 0.6, row_count),
    }


def _compute_default_probabilities(loans: pd.DataFrame) -> np.ndarray:
    """``loan_to_value`` has an effect only where ``unemployment`` exceeds 7%, which is beyond the training inputs."""
    stress_log_odds = np.maximum(loans["unemployment"] - 7, 0) * 2.5 * (loans["loan_to_value"] - 0.5)
    base_log_odds = (680 - loans["credit_score"]) / 70 + 3 * loans["debt_to_income"] + 0.1 * loans["unemployment"] - 4
    return _stack_binary_probabilities(expit((base_log_odds + stress_log_odds).to_numpy()))


def _sample_gap_inputs(row_count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    return {"x": rng.choice([-1, 1], row_count) * rng.uniform(1, 3, row_count)}


def _compute_gap_probabilities(features: pd.DataFrame) -> np.ndarray:
    x = _get_x(features)
    return softmax(np.column_stack([-x, 2.5 - 2 * x**2 / (1 + x**2 / 2), x]), axis=1)


SIMULATORS = {
    "sine": Simulator(
        _build_uniform_sampler(0, 0.5),
        _build_uniform_sampler(0, 1),
        lambda features: _stack_binary_probabilities(0.5 + 0.4 * np.sin(2 * np.pi * _get_x(features))),
    ),
    "cubic": Simulator(
        _build_uniform_sampler(-4, 4),
        _build_uniform_sampler(-6, 6),
        lambda features: _get_x(features) ** 3,
        lambda features, rng: rng.normal(0, 3, len(features)),
    ),
    "gap": Simulator(_sample_gap_inputs, _build_uniform_sampler(-3, 3), _compute_gap_probabilities),
    "varying_noise": Simulator(
        _build_uniform_sampler(-3, 3),
        _build_uniform_sampler(-4, 4),
        lambda features: np.sin(_get_x(features)),
        lambda features, rng: rng.normal(0, 0.05 + 0.5 * expit(2 * _get_x(features))),
    ),
    "heavy_tails": Simulator(
        _build_uniform_sampler(-3, 3),
        _build_uniform_sampler(-4, 4),
        lambda features: np.sin(_get_x(features)),
        lambda features, rng: 0.2 * rng.standard_t(3, len(features)),
    ),
    "credit": Simulator(_build_borrower_sampler(5), _build_borrower_sampler(9), _compute_default_probabilities),
}
