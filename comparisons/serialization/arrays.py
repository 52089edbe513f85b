"""The arrays of a saved model, which its document refers to by name."""

from dataclasses import dataclass, field

import numpy as np


class InvalidDocumentError(Exception):
    """The file's contents break the format. Nothing but validation raises it."""


@dataclass
class ArrayStore:
    arrays: dict[str, np.ndarray] = field(default_factory=dict)

    def add(self, array: np.ndarray) -> str:
        self.arrays[name := f"array_{len(self.arrays)}"] = np.asarray(array)
        return name

    def get(self, name: str, *shape: int | None) -> np.ndarray:
        """Return a numeric array with that ``shape``, in which ``None`` is any length."""
        if (array := self.arrays.get(name)) is None:
            raise InvalidDocumentError(f"it has no array {name!r}")
        fits = array.ndim == len(shape) and all(
            expected in (None, actual) for expected, actual in zip(shape, array.shape, strict=True)
        )
        if not fits or array.dtype.kind not in "fi" or not np.isfinite(array).all():
            raise InvalidDocumentError(
                f"{name!r} must hold finite numbers of shape {shape}; got {array.dtype} {array.shape}"
            )
        return array
