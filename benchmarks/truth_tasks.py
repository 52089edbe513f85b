"""Fourteen tasks with a known μ(x) or p(x). Half were used to choose the default prior, and half only to report on it.

Out of range means inside a gap in the training inputs, or beyond them by up to half their half-width.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax
from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor

ROW_COUNT, QUERY_COUNT = 500, 200


class Sample(NamedTuple):
    features: np.ndarray
    targets: np.ndarray
    query: np.ndarray
    truth: np.ndarray  # on the query rows: (rows,) for μ, or (rows, classes)
    is_in_range: np.ndarray


def observe_targets(x, truth, noise, rng):
    return truth + noise(x, rng) if noise else rng.multinomial(1, truth).argmax(axis=1)


def sample_cube_task(truth, noise, input_count, rng, *, relevant_count=None, gap=0.0):
    """Inputs are uniform on [−1, 1], except for a ``gap`` around 0 in the first."""

    def sample_inputs(count):
        x = rng.uniform(-1, 1, (count, input_count))
        x[:, 0] = np.sign(x[:, 0]) * (gap + (1 - gap) * abs(x[:, 0]))
        return x

    x, inside, outside = sample_inputs(ROW_COUNT), sample_inputs(QUERY_COUNT), sample_inputs(QUERY_COUNT)
    moved = np.arange(QUERY_COUNT), rng.integers(relevant_count or input_count, size=QUERY_COUNT)
    outside[moved] = rng.choice([-1, 1], QUERY_COUNT) * rng.uniform(1, 1.5, QUERY_COUNT)
    if gap:
        outside[::2] = sample_inputs(QUERY_COUNT // 2)
        outside[::2, 0] = rng.uniform(-gap, gap, QUERY_COUNT // 2)
    query = np.vstack([inside, outside])
    targets = observe_targets(x, truth(x.T), noise and (lambda x, rng: noise(x.T, rng)), rng)
    return Sample(x, targets, query, truth(query.T), np.arange(len(query)) < QUERY_COUNT)


def sample_tree_task(x, truth, noise, rng):
    """Real inputs. The tenth of the rows at the ends of the first principal component are out of range."""
    standardized = (x - x.mean(axis=0)) / x.std(axis=0)
    component = standardized @ np.linalg.svd(standardized, full_matrices=False)[2][0]
    is_central = (component > np.quantile(component, 0.05)) & (component < np.quantile(component, 0.95))
    test, train = np.split(rng.permutation(np.flatnonzero(is_central)), [80])
    query = np.concatenate([test, np.flatnonzero(~is_central)])
    return Sample(
        x[train], observe_targets(x[train], truth[train], noise, rng), x[query], truth[query], is_central[query]
    )


def sample_diabetes_trees(rng):
    x, y = load_diabetes(return_X_y=True)
    truth = GradientBoostingRegressor(random_state=0).fit(x, y).predict(x)
    return sample_tree_task(x, truth, lambda x, rng: rng.normal(0, 30, len(x)), rng)


def sample_cancer_trees(rng):
    x, y = load_breast_cancer(return_X_y=True)
    trees = GradientBoostingClassifier(n_estimators=30, max_depth=2, random_state=0).fit(x[:, :10], y)
    return sample_tree_task(x[:, :10], trees.predict_proba(x[:, :10]), None, rng)


def build_normal_noise(sd):
    return lambda x, rng: rng.normal(0, sd(x) if callable(sd) else sd, x.shape[1])


def stack_binary(probability):
    return np.column_stack([1 - probability, probability])


def compute_friedman(x):
    u = (x + 1) / 2
    return 10 * np.sin(np.pi * u[0] * u[1]) + 20 * (u[2] - 0.5) ** 2 + 10 * u[3] + 5 * u[4]


def compute_sector_probabilities(x):
    angles = 2 * np.pi * np.arange(5) / 5
    return softmax(3 * (np.outer(x[0], np.cos(angles)) + np.outer(x[1] + 0.5 * x[0] ** 2, np.sin(angles))), axis=1)


def compute_cluster_probabilities(x):
    centers = np.random.default_rng(8).uniform(-1, 1, (8, 4))
    return softmax(-2.5 * np.linalg.norm(x.T[:, None] - centers, axis=-1), axis=1)


def compute_gap_probabilities(x):
    z = 3 * x[0]
    return softmax(np.column_stack([-z, 2.5 - 2 * z**2 / (1 + z**2 / 2), z]), axis=1)


def define_task(truth, noise, input_count, **options):
    return partial(sample_cube_task, truth, noise, input_count, **options)


DEVELOPMENT_TASKS = {
    "sine": define_task(lambda x: stack_binary(0.5 + 0.4 * np.cos(np.pi * x[0] / 2)), None, 1),
    "wave with a gap": define_task(
        lambda x: np.sin(5 * x[0]) + x[0], build_normal_noise(lambda x: 0.1 + 0.2 * abs(x[0])), 1, gap=0.25
    ),
    "kinks": define_task(lambda x: abs(x[0]) + 2 * np.maximum(x[1] - 0.3, 0), build_normal_noise(0.2), 2),
    "friedman": define_task(compute_friedman, build_normal_noise(1), 10, relevant_count=5),
    "rare class": define_task(
        lambda x: stack_binary(expit(2 * x[0] + 2 * x[1] * x[2] - 3.5)), None, 5, relevant_count=3
    ),
    "five classes": define_task(compute_sector_probabilities, None, 2),
    "diabetes trees": sample_diabetes_trees,
}
HELD_OUT_TASKS = {
    "cubic": define_task(lambda x: (4 * x[0]) ** 3, build_normal_noise(3), 1),
    "three classes with a gap": define_task(compute_gap_probabilities, None, 1, gap=1 / 3),
    "varying noise": define_task(
        lambda x: np.sin(3 * x[0]) * x[1] + x[1] ** 2, build_normal_noise(lambda x: 0.05 + 0.5 * expit(6 * x[0])), 2
    ),
    "heavy tails": define_task(
        lambda x: np.tanh(3 * x[0]) + x[1] * x[2], lambda x, rng: 0.2 * rng.standard_t(3, x.shape[1]), 3
    ),
    "twenty inputs": define_task(
        lambda x: 2 * abs(x[0] - 0.2) + np.sin(3 * x[1]) + x[2] * x[3], build_normal_noise(0.4), 20, relevant_count=4
    ),
    "eight classes": define_task(compute_cluster_probabilities, None, 4),
    "cancer trees": sample_cancer_trees,
}
