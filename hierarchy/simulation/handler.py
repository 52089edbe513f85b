"""A NumPyro effect handler that turns one point of the unit cube into one run of a model.

Given scrambled Sobol points, it makes any model a quasi-Monte Carlo integrand. Each site is drawn through
inverse CDFs, with its tails and rare classes oversampled and an importance weight
to correct for that. The weights take an unbounded statistic smoothly to zero at the faces of the cube, which is what
lets Sobol points converge fast and their errors be symmetric.
"""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax.scipy.special import ndtr, ndtri
from numpyro.primitives import Messenger

from hierarchy.numerics.arrays import Array, call_on_host
from hierarchy.simulation.gamma_quantiles import interpolate_log_gamma_quantile, log_gamma_quantile

type Shape = tuple[int, ...]


class _CannotInvertError(Exception):
    """The site has no known inverse CDF, or the point has too few coordinates left."""


class quasi_random(Messenger):
    """Give each latent site the value that the next coordinates of ``point`` map to.

    The site's message gains a ``"log_weight"``. A site that cannot be inverted is left to an enclosing
    ``seed`` handler. The point should be no longer than the model needs; ``used`` says how long that is.
    """

    def __init__(self, fn: Callable[..., Any] | None = None, *, point: Array) -> None:
        super().__init__(fn)
        self.point, self.used = point, 0
        # Weights multiply over coordinates, so the more there are, the closer each proposal must be to the model.
        dimensions = max(len(point), 1)
        self._proposal_scale, self._uniform_fraction = 1 + min(0.8, 6 / dimensions**2), 0.5 / dimensions
        self._log_weight: Array = 0.0
        self._can_choose_uniformly = True

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] != "sample" or msg["value"] is not None:
            return
        start, self._log_weight = self.used, 0.0
        try:
            msg["value"] = self._draw(msg["fn"], msg["kwargs"]["sample_shape"] + msg["fn"].batch_shape)
            msg["log_weight"] = self._log_weight
        except _CannotInvertError:
            self.used = start

    def _draw(self, fn: Any, batch: Shape) -> Array:
        shape = batch + fn.event_shape
        # Matching on the method, not the class, skips a subclass that overrides `sample`.
        match type(fn).sample:
            case dist.Normal.sample:
                return fn.loc + fn.scale * self._draw_normal(shape)
            case dist.HalfNormal.sample:
                return -fn.scale * ndtri(ndtr(-self._draw_normal(shape)) / 2)
            case dist.MultivariateNormal.sample:
                return fn.loc + jnp.matvec(fn.scale_tril, self._draw_normal(shape))
            case dist.Exponential.sample:
                return jnp.exp(self._draw_log_gamma(1.0, shape)) / fn.rate
            case dist.Gamma.sample:
                return jnp.exp(self._draw_log_gamma(fn.concentration, shape)) / fn.rate
            case dist.Dirichlet.sample:
                return jax.nn.softmax(self._draw_log_gamma(fn.concentration, shape))
            case dist.Beta.sample:
                first, second = (self._draw_log_gamma(c, shape) for c in (fn.concentration1, fn.concentration0))
                return jax.nn.sigmoid(first - second)
            case dist.StudentT.sample:
                precision = jnp.exp(self._draw_log_gamma(fn.df / 2, shape)) / (fn.df / 2)
                return fn.loc + fn.scale * self._draw_normal(shape) / jnp.sqrt(precision)
            case dist.Uniform.sample:
                return fn.low + (fn.high - fn.low) * ndtr(self._draw_normal(shape))
            case dist.CategoricalProbs.sample | dist.CategoricalLogits.sample:
                return self._draw_category(fn.probs, shape)
            case dist.BernoulliProbs.sample | dist.BernoulliLogits.sample:
                return self._draw_category(jnp.stack([1 - fn.probs, fn.probs], axis=-1), shape)
            case dist.Laplace.sample:
                z = self._draw_normal(shape)
                return fn.loc - fn.scale * jnp.sign(z) * jnp.log(2 * ndtr(-abs(z)))
            case dist.MixtureSameFamily.sample if isinstance(fn, dist.MixtureSameFamily):
                component = self._draw_category(fn.mixing_distribution.probs, batch)
                values = self._draw(fn.component_distribution, (*batch, fn.mixture_size))
                index = component.reshape(batch + (1,) * (1 + fn.event_dim))
                return jnp.take_along_axis(values, index, axis=len(batch)).squeeze(len(batch))
            case dist.ExpandedDistribution.sample | dist.MaskedDistribution.sample | dist.Independent.sample:
                return self._draw(fn.base_dist, shape[: len(shape) - fn.base_dist.event_dim])
            case dist.TransformedDistribution.sample:
                sample_shape = batch[: len(batch) - len(fn.batch_shape)]
                if batch != sample_shape + fn.batch_shape:  # expanded along an axis of length one
                    raise _CannotInvertError
                value = self._draw(fn.base_dist, sample_shape + fn.base_dist.batch_shape)
                for transform in fn.transforms:
                    value = transform(value)
                return value
        raise _CannotInvertError

    def _draw_uniform(self, shape: Shape) -> Array:
        start, self.used = self.used, self.used + math.prod(shape)
        if self.used > len(self.point):
            raise _CannotInvertError
        return self.point[start : self.used].reshape(shape)

    def _draw_normal(self, shape: Shape) -> Array:
        z = ndtri(self._draw_uniform(shape))
        self._log_weight += (math.log(self._proposal_scale) - (self._proposal_scale**2 - 1) * z * z / 2).sum()
        return self._proposal_scale * z

    def _draw_log_gamma(self, concentration: Array, shape: Shape) -> Array:
        z = self._draw_normal(shape)
        concentration = jnp.broadcast_to(jnp.asarray(concentration, dtype=z.dtype), shape)
        return call_on_host(log_gamma_quantile, shape, concentration, z, broadcast=False)

    def _draw_category(self, probs: Array, shape: Shape) -> Array:
        classes = probs.shape[-1]
        probs = jnp.broadcast_to(probs, (*shape, classes))
        # One small site can sample its classes uniformly, which keeps the run smooth in earlier sites.
        uniform_fraction = (
            1.0 if self._can_choose_uniformly and classes ** math.prod(shape) <= 16 else self._uniform_fraction
        )
        self._can_choose_uniformly = False
        proposal = (1 - uniform_fraction) * probs + uniform_fraction / classes
        choice = (proposal.cumsum(axis=-1)[..., :-1] < self._draw_uniform(shape)[..., None]).sum(axis=-1)
        self._log_weight += jnp.log(jnp.take_along_axis(probs / proposal, choice[..., None], axis=-1)).sum()
        return choice


class UnweightedQuasiRandom(quasi_random):
    """`quasi_random` with every weight 1, and with gamma quantiles that are fast but accurate only to about 1e-3."""

    def __init__(self, *, point: Array) -> None:
        super().__init__(point=point)
        self._proposal_scale, self._uniform_fraction, self._can_choose_uniformly = 1.0, 0.0, False

    def _draw_normal(self, shape: Shape) -> Array:
        # Without the barriers, XLA recomputes these values for every row and every consumer, six times slower.
        return jax.lax.optimization_barrier(super()._draw_normal(shape))

    def _draw_log_gamma(self, concentration: Array, shape: Shape) -> Array:
        values = interpolate_log_gamma_quantile(jnp.broadcast_to(concentration, shape), self._draw_normal(shape))
        return jax.lax.optimization_barrier(values)
