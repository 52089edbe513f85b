"""A batch of Dirichlets as a table."""

import pandas as pd

from hierarchy import validation
from hierarchy.distributions.dirichlet import DirichletCategorical
from hierarchy.numerics.arrays import reshape_batch


def dirichlet_table(distribution: DirichletCategorical, label: int = 0) -> pd.DataFrame:
    """Return one row for each Dirichlet. The mean and the variances are those of the class ``label``.

    >>> table = dirichlet_table(DirichletCategorical([[3, 2], [30, 20]]))
    >>> table[["concentration", "mean", "uncertainty_mass", "epistemic_variance", "total_variance"]]
      concentration  mean  uncertainty_mass  epistemic_variance  total_variance
    0    (3.0, 2.0)   0.6              0.40            0.040000            0.24
    1  (30.0, 20.0)   0.6              0.04            0.004706            0.24
    """
    rows, label = flatten_dirichlets(distribution, label)

    def get_row_tuples(name: str) -> list[tuple[float, ...]]:
        return [tuple(row) for row in getattr(rows, name).tolist()]

    return pd.DataFrame(
        {
            "evidence": get_row_tuples("evidence"),
            "concentration": get_row_tuples("concentration"),
            "mean": rows.mean[:, label],
            "belief": get_row_tuples("belief"),
            "uncertainty_mass": rows.uncertainty_mass,
            "epistemic_variance": rows.epistemic_variance[:, label],
            "aleatoric_variance": rows.aleatoric_variance[:, label],
            "total_variance": rows.total_variance[:, label],
        }
    )


def flatten_dirichlets(distribution: DirichletCategorical, label: int) -> tuple[DirichletCategorical, int]:
    """Return the Dirichlets along one batch axis, and the validated class index."""
    if not isinstance(distribution, DirichletCategorical):
        raise TypeError(f"`distribution` must be a DirichletCategorical: got {type(distribution).__name__}.")
    rows = reshape_batch(distribution, distribution.batch_shape, (-1,))
    return rows, int(validation.validate_labels(label, (), distribution.classes))
