"""The common interface: for each row, a distribution over predictive distributions."""

import inspect
from abc import ABCMeta, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Self, dataclass_transform

import jax
import numpy as np

from hierarchy import validation
from hierarchy.distributions import fields
from hierarchy.distributions.overrides import select_precision, wrap_overrides
from hierarchy.numerics.arrays import Array, as_float_arrays, namespace


class _DistributionMeta(ABCMeta):
    """Freezes an instance once its ``__init__`` has returned, however that method was written."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        if vars(cls)["_is_builtin"]:
            return super().__call__(*args, **kwargs)
        with select_precision(args, kwargs):
            instance = super().__call__(*args, **kwargs)
            instance._infer_layout()
        return instance

    @property
    def __signature__(cls: Any) -> inspect.Signature:
        """The constructor's signature, which `__call__` would otherwise hide from `help` and Sphinx."""
        if cls.__init__ is Distribution.__init__:
            return fields.build_signature(cls)
        signature = inspect.signature(cls.__init__)
        return signature.replace(parameters=list(signature.parameters.values())[1:])


@dataclass_transform(eq_default=False)
class Distribution(metaclass=_DistributionMeta):
    """A batch of second-order distributions, as an immutable pytree. Batch axes lead.

    Concrete parameters give float64 NumPy results. Traced ones are evaluated in JAX at their own precision.
    A moment that diverges is ``inf``, and one that is undefined is ``nan``.

    To define a family, subclass `ClassDistribution` or `RealDistribution`. Declare its parameters as annotated
    fields, with or without ``@dataclass``, or assign them in ``__init__``. The leading axes of each array are the
    batch, whose shape is read from `mean`. Scalars and values that are not numeric are shared by all rows.
    """

    default_score: ClassVar[str] = "epistemic_variance"
    """The name of the score that ranks rows by uncertainty, unless the caller chooses another."""

    # A built-in family declares its layout. That of any other is inferred by `_infer_layout`.
    _is_builtin: ClassVar[bool] = True
    _field_annotations: ClassVar[dict[str, str]] = {}  # stored, since cloudpickle drops a class's lazy annotations
    _parameter_names: ClassVar[tuple[str, ...]] = ()
    _constant_names: ClassVar[tuple[str, ...]] = ()
    _event_axes: ClassVar[tuple[str, ...]] = ()
    _class_ndim: ClassVar[int] = 0

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if type(self).__init__ is not Distribution.__init__ and not args and not kwargs:
            return  # a subclass that assigns its own fields called `super().__init__()`
        for name, value in fields.bind_fields(type(self), args, kwargs).items():
            setattr(self, name, value)
        self._convert_fields()
        if hasattr(self, "__post_init__"):
            self.__post_init__()

    @property
    @abstractmethod
    def mean(self) -> Array:
        """E[p_k] for each class, or E[μ]."""

    @property
    @abstractmethod
    def epistemic_variance(self) -> Array:
        """Var(p_k) for each class, or Var(μ)."""

    @property
    @abstractmethod
    def aleatoric_variance(self) -> Array:
        """E[p_k(1 − p_k)] for each class, or E[σ²]."""

    @property
    def total_variance(self) -> Array:
        """Var(Y_k) for each class, or Var(y): the sum of the two parts, by the law of total variance."""
        return self.epistemic_variance + self.aleatoric_variance

    @abstractmethod
    def predictive_log_density(self, y: Array) -> Array:
        """Return the log probability of a label, or the log density of a target. Its negative is the inner loss."""

    def model(self) -> None:
        """The generative process, as a NumPyro model written with ``jax.numpy``.

        It has sample or deterministic sites ``probs`` and ``label``, or ``mean``, ``variance`` and ``observation``.
        Simulation calls it on one row at a time.
        """
        sites = "'probs' and 'label'" if self._class_ndim else "'mean', 'variance' and 'observation'"
        raise NotImplementedError(
            f"{type(self).__name__} cannot be simulated: define `model(self)`, a NumPyro model with the sites {sites}."
        )

    @classmethod
    def count_outputs(cls, class_count: int | None) -> int:
        """Return the number of network outputs that `from_outputs` takes. ``class_count`` is None for regression."""
        raise NotImplementedError(cls._describe_missing_head())

    @classmethod
    def from_outputs(cls, outputs: Array) -> Self:
        """Build from unconstrained network outputs, shaped `(rows, count_outputs)`.

        Training differentiates this and `predictive_log_density`, so both must be written with ``jax.numpy``.
        """
        raise NotImplementedError(cls._describe_missing_head())

    def get_score(self, name: str) -> Array:
        """Return the value of the property ``name``, such as ``"mutual_information"``."""
        with select_precision(self):
            value = getattr(self, name) if name in dir(self) else None
            if value is None or callable(value) or np.shape(value)[: len(self.batch_shape)] != self.batch_shape:
                raise ValueError(f"A {type(self).__name__} has no score {name!r}.")
            return as_float_arrays(value)[0][()]

    def get_parameter_columns(self, class_names: Sequence[Any] | np.ndarray | None) -> dict[str, Array]:
        """Return the parameters to show in a table of predictions. ``class_names`` is None for regression."""
        return {}

    @property
    def epistemic_draws(self) -> Array | None:
        """The draws of p or μ, shaped `(*batch, draws, quantities)`, or None for a parametric family."""
        return None

    def select_draws(self, index: Any) -> Self:
        """Return the same family with only the draws at ``index``: a slice, an integer array or a mask."""
        raise TypeError(f"A {type(self).__name__} has no draws to select.")

    @property
    def batch_shape(self) -> tuple[int, ...]:
        """The shape of the leading axes, which index the rows."""
        if "_layout" not in vars(self):
            raise TypeError(
                f"The shape of a {type(self).__name__} is read from its `mean`, so `mean` and the constructor cannot "
                "use `batch_shape`, `classes` or `len`; use the shape of a parameter."
            )
        layout, leaves = vars(self)["_layout"], jax.tree.leaves(self)
        shape = np.shape(leaves[layout.batch_leaf_index]) if leaves else ()
        return shape[: len(shape) - layout.event_ndim]

    def __len__(self) -> int:
        if not self.batch_shape:
            raise TypeError(f"This {type(self).__name__} is a single distribution and has no rows.")
        return self.batch_shape[0]

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, rows: Any) -> Self:
        """Select along the batch axes, as NumPy would."""
        index, batch_ndim = rows if isinstance(rows, tuple) else (rows,), len(self.batch_shape)

        def select_rows(leaf: Array) -> Array:
            event_ndim = np.ndim(leaf) - batch_ndim
            return leaf if event_ndim < 0 else namespace(leaf, rows).asarray(leaf)[*index, *[slice(None)] * event_ndim]

        return jax.tree.map(select_rows, self)

    def __iter__(self) -> Iterator[Self]:
        return (self[row] for row in range(len(self)))

    def __setattr__(self, name: str, value: object) -> None:
        if "_layout" in vars(self):
            raise AttributeError(f"{type(self).__name__} is immutable; build a new one.")
        object.__setattr__(self, name, value)

    def __reduce__(self) -> tuple[Any, ...]:
        parameters, layout = self._flatten()
        return self._unflatten, (layout, [value for _, value in parameters])

    def __repr__(self) -> str:
        return f"{type(self).__name__}(batch_shape={self.batch_shape})"

    def __init_subclass__(cls, *, builtin: bool = False, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls._is_builtin = builtin
        jax.tree_util.register_pytree_with_keys(cls, cls._flatten, cls._unflatten)
        if builtin:
            return
        cls._field_annotations = fields.get_field_annotations(cls)
        for name in (*cls._field_annotations, *vars(cls).get("__static_attributes__", ())):
            if name not in vars(cls) and isinstance(getattr(cls, name, None), property):
                setattr(cls, name, fields.InstanceField())
        wrap_overrides(cls)

    def _flatten(self) -> tuple[list[tuple[Any, Any]], fields.Layout | None]:
        layout = vars(self).get("_layout")
        names = layout.parameter_names if layout else ()
        return [(jax.tree_util.GetAttrKey(name), getattr(self, name)) for name in names], layout

    @classmethod
    def _unflatten(cls, layout: Any, parameters: Any) -> Self:
        """JAX passes placeholders as ``parameters``, so nothing is validated."""
        self = object.__new__(cls)
        self._assign(layout, parameters)
        return self

    def _assign(self, layout: fields.Layout, parameters: Any) -> None:
        for name, value in (*zip(layout.parameter_names, parameters, strict=True), *layout.constants):
            object.__setattr__(self, name, value)
        vars(self)["_layout"] = layout

    def _convert_fields(self) -> dict[str, Any]:
        annotations, converted = self._field_annotations, {}
        for name, value in fields.get_assigned_fields(self).items():
            is_nested = isinstance(value, Distribution)
            converted[name] = value if is_nested else fields.convert_field(name, value, annotations.get(name, ""))
            object.__setattr__(self, name, converted[name])
        return converted

    def _infer_layout(self) -> None:
        """Infer the layout from the assigned fields and the shape of `mean`."""
        family_name = type(self).__name__
        if layout := vars(self).get("_layout"):  # the constructor of a built-in family has set it
            if extra := vars(self).keys() - {"_layout", *layout.parameter_names, *dict(layout.constants)}:
                raise TypeError(f"{family_name} cannot add {sorted(extra)} to a built-in family; hold that in a field.")
            return
        converted, shape = self._convert_fields(), np.shape(self.mean)
        if self._class_ndim and (not shape or shape[-1] < 2):
            raise ValueError(f"{family_name}.mean must have two or more classes on its last axis; got shape {shape}.")
        parameters, layout = fields.split_fields(family_name, converted, shape[: len(shape) - self._class_ndim])
        self._assign(layout, parameters.values())

    @classmethod
    def _from_fields(cls, *values: Any) -> Self:
        """Build a built-in family from its parameters and then its constants, without validation."""
        self = object.__new__(cls)
        self._set_fields(*values)
        return self

    def _set_fields(self, *values: Any) -> None:
        count = len(self._parameter_names)
        constants = tuple(zip(self._constant_names, values[count:], strict=True))
        self._assign(fields.Layout(self._parameter_names, constants, 0, len(self._event_axes)), values[:count])

    @classmethod
    def _describe_missing_head(cls) -> str:
        return (
            f"To train {cls.__name__} as a head, define the classmethods `count_outputs(class_count)` and "
            "`from_outputs(outputs)`."
        )

    def _has_closed_form(self, name: str) -> bool:
        """Return whether the family defines the member ``name`` in place of the default."""
        owner = next(base for base in type(self).__mro__ if name in vars(base))
        return not (vars(owner).get("_is_builtin") and vars(owner).get("__abstractmethods__"))

    def _validate_epistemic_points(self, method_name: str, points: Array, event_shape: tuple[int, ...]) -> Array:
        """Return levels or values with one leading axis, followed by the axes of the batch and of ``event_shape``."""
        is_quantile, shape = method_name == "epistemic_quantile", self.batch_shape + event_shape
        name, domain = ("levels", validation.PROBABILITY) if is_quantile else ("values", validation.NUMBER)
        points = validation.validate_array(name, points, domain)
        if points.ndim == 1:
            points = points.reshape(len(points), *[1] * len(shape))
        elif is_quantile or points.ndim != 1 + len(shape):
            alternative = "" if is_quantile else f" or have shape (count, *{shape})"
            raise ValueError(f"`{name}` must be one-dimensional{alternative}; got shape {points.shape}.")
        validation.broadcast_named_shapes(**{name: points.shape[1:], "batch": shape})
        return points if is_quantile else namespace(points).broadcast_to(points, (len(points), *shape))
