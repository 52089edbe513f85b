"""The decorator that gives an estimator its ``__init__``, and the documentation of the parameters that they share."""

import inspect
import textwrap
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import dataclass_transform

import numpy as np

type RandomState = int | np.random.Generator | np.random.RandomState | None

_DESCRIPTIONS = {
    "hidden": "The widths of the hidden layers. With none, the model is linear.",
    "activation": "tanh, relu, softplus or silu.",
    "network": "Your own network, in place of `hidden` and `activation`: see `Network`.",
    "random_state": "A seed or a NumPy generator. The same seed gives the same fit.",
    "steps": "The number of Adam steps, or its upper limit under early stopping.",
    "batch_size": "The rows in each step.",
    "learning_rate": "Adam's step size.",
    "early_stopping": "Choose the step count on a `random` fifth of the rows, or on the `last` fifth, and then train "
    "on all of them; or `off`.",
    "mean_warmup": "The initial weight of the mean's squared error, which is added to the loss and falls by a factor "
    "of e every 1,000 steps. Without it, a network can explain a hard region as noise and never learn its mean.",
    "loss": "The fit term: a name, or a function `(distribution, targets)` that gives one number for each row.",
    "penalty": "A name, a function like `loss`, or None.",
    "penalty_weight": "The factor on the penalty.",
    "anneal_epochs": "The epochs over which the penalty's weight rises from 0.",
    "link": "What makes the outputs positive: exp, softplus, relu or a function.",
    "family": "Your own output family: a subclass of `Distribution` with `count_outputs` and `from_outputs`. `link` "
    "does not apply to it.",
    "prior": "`fan_in`; `learned`, for sds that have LogNormal(0, 1) factors; or `hierarchical`, which "
    "adds a wide layer of fixed units, and sets the scales by marginal likelihood.",
    "likelihood": "`gaussian`, or `student_t` for heavy tails, with one number of degrees of freedom that is fitted.",
    "prior_scale": "The factor on the prior's sds.",
    "noise": "`input` for a noise sd that varies with the input, `constant`, or a known sd in the target's units.",
    "block_length": "For rows in time order, the length of the blocks within which they may depend on each other.",
    "sampler": "`langevin`, or `nuts`, which is exact at any step size and several times slower.",
    "chains": "The number of chains.",
    "target_ess": "Sampling stops once the predictions have this effective sample size, and an R-hat of 1.02.",
    "max_steps": "The most gradients that a chain may take. By default, about a minute's worth.",
    "progress": "Show a progress bar.",
    "draws": "The number of draws in each prediction.",
    "resampling": "`bootstrap`; `block`, for rows in time order; `none`; or a function `(row_count, rng) -> (X, y)` "
    "that simulates fresh data. If `fit` is given `groups`, whole groups are resampled.",
}


@dataclass_transform(kw_only_default=True, eq_default=False)
def define_parameters[T](**descriptions: str) -> Callable[[type[T]], type[T]]:
    """Write the keyword-only ``__init__`` that scikit-learn reads, and list every parameter in the docstring."""

    def decorate(estimator_class: type[T]) -> type[T]:
        decorated = dataclass(kw_only=True, repr=False, eq=False)(estimator_class)
        entries = (f"{field.name}: {(_DESCRIPTIONS | descriptions)[field.name]}" for field in fields(decorated))  # type: ignore[arg-type]
        lines = [textwrap.fill(entry, 110, initial_indent=" " * 4, subsequent_indent=" " * 8) for entry in entries]
        decorated.__doc__ = "\n".join([inspect.cleandoc(decorated.__doc__ or ""), "", "Args:", *lines])
        return decorated

    return decorate


def make_rng(random_state: RandomState) -> np.random.Generator:
    """A legacy ``RandomState`` cannot spawn the independent streams that chains and refits need, so it gives a seed."""
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(random_state.randint(2**31, size=4))
    return np.random.default_rng(random_state)
