"""Computes entropy and mutual information, in nats, from tables of weighted counts.

Marginals use `einsum`, which is several times faster than `sum` along a short axis.
"""

from typing import Literal, NamedTuple

import numpy as np

from sigsift.batches import Floats
from sigsift.selectors.numerics.jit import jit_reduction
from sigsift.selectors.numerics.logarithm import log


def compute_entropy(counts: Floats, axis_count: int = 1) -> Floats:
    """Return the entropy of each table in the last `axis_count` axes.

    A table with at most one non-zero cell gives exactly 0.

    >>> compute_entropy(np.array([[5.0, 0.0], [1.0, 1.0]])) / np.log(2)
    array([0., 1.])
    """
    batch_shape = counts.shape[:-axis_count]
    cell_count = np.prod(counts.shape[-axis_count:])
    tables = np.ascontiguousarray(counts, np.float64).reshape(-1, cell_count)
    return _compute_row_entropies(tables).reshape(batch_shape)


@jit_reduction
def _compute_row_entropies(tables: Floats) -> Floats:
    entropies = np.zeros(len(tables))
    for row in range(len(tables)):
        total = 0.0
        for cell in range(tables.shape[1]):
            total += tables[row, cell]
        information = 0.0
        for cell in range(tables.shape[1]):
            information -= tables[row, cell] * log(tables[row, cell] / total)
        entropies[row] = information / total if total > 0 else 0.0
    return entropies


class Dependence(NamedTuple):
    """The mutual information and entropies of two variables, for each of several tables."""

    mutual_information: Floats
    x_entropy: Floats
    y_entropy: Floats

    @classmethod
    def from_tables(cls, tables: Floats) -> "Dependence":
        """Measure each joint table in (..., x, y)."""
        x_entropy = compute_entropy(np.einsum("...xy->...x", tables))
        y_entropy = compute_entropy(np.einsum("...xy->...y", tables))
        information = x_entropy + y_entropy - compute_entropy(tables, axis_count=2)
        # Rounding can take the difference outside of its bounds.
        information = np.clip(information, 0, np.minimum(x_entropy, y_entropy))
        return cls(information, x_entropy, y_entropy)

    @property
    def symmetric_uncertainty(self) -> Floats:
        """Mutual information divided by the mean entropy, in [0, 1].

        The division removes the bias towards features with many values.

        >>> float(Dependence.from_tables(np.eye(4)).symmetric_uncertainty)
        1.0
        """
        return _divide_by_entropy(self.mutual_information, (self.x_entropy + self.y_entropy) / 2)

    @property
    def uncertainty_coefficient(self) -> Floats:
        """The share of y's entropy that x removes. It stays large even if a class of y is rare."""
        return _divide_by_entropy(self.mutual_information, self.y_entropy)

    def get_relevance(self, measure: Literal["mi", "su"]) -> Floats:
        """Return the measure that `selection.relevance` names."""
        return self.uncertainty_coefficient if measure == "mi" else self.symmetric_uncertainty


def compute_conditional_information(tables: Floats) -> Floats:
    """Return I(x; y | z) as a share of y's entropy, for each table in (..., x, z, y)."""
    zy_tables = np.einsum("...xzy->...zy", tables)
    xz_tables = np.einsum("...xzy->...xz", tables)
    y_given_z = compute_entropy(zy_tables, axis_count=2) - compute_entropy(zy_tables.sum(axis=-1))
    y_given_xz = compute_entropy(tables, axis_count=3) - compute_entropy(xz_tables, axis_count=2)
    y_entropy = compute_entropy(zy_tables.sum(axis=-2))
    return _divide_by_entropy(np.maximum(y_given_z - y_given_xz, 0), y_entropy)


def _divide_by_entropy(information: Floats, entropy: Floats) -> Floats:
    """Divide, leaving `information` as it is where the entropy is 0."""
    return information / np.where(entropy > 0, entropy, 1)
