"""Input validation at the API boundary. Traced values cannot be inspected, so only their shapes are checked."""

import math
from typing import NamedTuple, NoReturn

import numpy as np

from hierarchy.numerics.arrays import Array, as_float_arrays, is_traced, namespace


class Domain(NamedTuple):
    """An interval, both ends included, and how an error message describes it."""

    description: str
    low: float
    high: float


_MAX_FLOAT, _MIN_POSITIVE_FLOAT = np.finfo(np.float64).max, np.finfo(np.float64).smallest_subnormal

FINITE = Domain("finite", -_MAX_FLOAT, _MAX_FLOAT)
POSITIVE = Domain("positive and finite", _MIN_POSITIVE_FLOAT, _MAX_FLOAT)
NON_NEGATIVE = Domain("finite and not negative", 0, _MAX_FLOAT)
PROBABILITY = Domain("between 0 and 1", 0, 1)
NUMBER = Domain("a number", -math.inf, math.inf)


def raise_invalid_value(name: str, rule: str, values: Array, is_invalid: Array, axes: tuple[str, ...] = ()) -> NoReturn:
    """Raise an error that gives the index of the first invalid value. ``axes`` names the axes that follow the batch."""
    index = [int(i) for i in np.unravel_index(np.argmax(is_invalid), np.shape(is_invalid))]
    row, event_index = index[: len(index) - len(axes)], index[len(index) - len(axes) :]
    coordinates = [f"row {row[0] if len(row) == 1 else tuple(row)}"] if row else []
    coordinates += [f"{axis} {i}" for axis, i in zip(axes, event_index, strict=False)]
    location = f" at {', '.join(coordinates)}" if coordinates else ""
    other_count = np.count_nonzero(is_invalid) - 1
    suffix = f" (and {other_count} more)" if other_count else ""
    raise ValueError(f"`{name}` must be {rule}: got {values[*index]:g}{location}{suffix}.")


def validate_array(name: str, value: Array, domain: Domain, axes: tuple[str, ...] = (), *, copy: bool = True) -> Array:
    """Return ``value`` as a read-only float64 array inside ``domain``. Without ``copy``, float32 is kept."""
    if is_traced(value):
        (array,) = as_float_arrays(value)
    else:
        try:
            array = np.asarray(value)
            if np.iscomplexobj(array):
                raise TypeError("it is complex")
            keeps_dtype = not copy and array.dtype in (np.float32, np.float64)
            array = array.view() if keeps_dtype else array.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise ValueError(f"`{name}` must be an array of real numbers: {error}") from None
        array.flags.writeable = False
    if array.ndim < len(axes):
        raise ValueError(f"`{name}` must have shape (*batch, {', '.join(axes)}): got {array.shape}.")
    if not is_traced(array) and array.size:
        low, high = np.float64(domain.low), np.float64(domain.high)
        if not (low <= array.min() and array.max() <= high):
            raise_invalid_value(name, domain.description, array, ~((low <= array) & (array <= high)), axes)
    return array


def broadcast_named_shapes(**shapes: tuple[int, ...]) -> tuple[int, ...]:
    """Return the shape that the named shapes broadcast to."""
    try:
        return np.broadcast_shapes(*shapes.values())
    except ValueError:
        received = ", ".join(f"{name} {shape}" for name, shape in shapes.items())
        raise ValueError(f"Shapes do not match: {received}.") from None


def broadcast_parameters(**arrays: Array) -> list[Array]:
    """Return the parameters broadcast to one shape, but never a column against a row, which would square the batch."""
    shapes = {name: array.shape for name, array in arrays.items()}
    shape = broadcast_named_shapes(**shapes)
    for name, array_shape in shapes.items():
        if len(array_shape) == 1 and array_shape != (1,) and (*array_shape, 1) in shapes.values():
            raise ValueError(
                f"`{name}` has shape {array_shape} and another parameter {(*array_shape, 1)}; flatten the column."
            )
    xp = namespace(*arrays.values())
    return [xp.broadcast_to(array, shape) for array in arrays.values()]


def validate_row_values(name: str, value: Array, batch_shape: tuple[int, ...], domain: Domain) -> Array:
    """Return values that broadcast against a batch. Shapes (n,) and (n, 1) both mean one value for each row."""
    array = validate_array(name, value, domain)
    if array.shape == (*batch_shape, 1) and batch_shape:
        array = array[..., 0]
    elif (*array.shape, 1) == batch_shape:
        array = array[..., None]
    broadcast_named_shapes(**{name: array.shape, "batch": batch_shape})
    return array


def validate_labels(value: Array, batch_shape: tuple[int, ...], classes: int) -> Array:
    """Return class indices that broadcast against a batch."""
    rule = f"an integer from 0 to {classes - 1}"
    label = validate_row_values("label", value, batch_shape, Domain(rule, 0, classes - 1))
    if not is_traced(label) and np.any(label % 1):
        raise_invalid_value("label", rule, label, label % 1 != 0)
    return label


def validate_class_axis(name: str, array: Array) -> None:
    if array.shape[-1] < 2:
        raise ValueError(f"`{name}` must have two or more classes on its last axis: got shape {array.shape}.")
