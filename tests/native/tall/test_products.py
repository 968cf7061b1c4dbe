import copy
from itertools import product

import numpy as np
import pytest

from derivs.native.llvm.targets import runnable
from derivs.native.tall.columns import Separate
from derivs.native.tall.weighted import weighted_product


def in_records(matrix):
    """With a stride that is no multiple of 8 bytes."""
    records = np.zeros(len(matrix), [("flag", "i1"), ("x", float, matrix.shape[1:])])
    records["x"] = matrix
    return records["x"]


LAYOUTS = [
    np.ascontiguousarray,
    np.asfortranarray,
    in_records,
    lambda matrix: Separate([column.copy() for column in matrix.T]),
    lambda matrix: matrix[::-1, ::-1].copy()[::-1, ::-1],
    lambda matrix: np.pad(matrix, 3, constant_values=np.nan)[3:-3, 3:-3],
]


@pytest.mark.parametrize("target", runnable())
def test_products_of_whole_numbers_are_exact_at_any_size_and_strides(target):
    rng = np.random.default_rng(0)
    for width in [*range(1, 35), 49, 75]:
        rows, other = rng.choice([1, 5, 95, 96, 97, 300]), rng.integers(1, 30)
        a, b, w = (rng.integers(-9, 10, shape) for shape in [(rows, width), (rows, other), rows])
        for laid_out in LAYOUTS:
            left, right = laid_out(1.0 * a), LAYOUTS[rng.integers(len(LAYOUTS))](1.0 * b)
            assert np.array_equal(weighted_product(left, 1.0 * w, left, target), a.T * w @ a)
            assert np.array_equal(weighted_product(left, 1.0 * w, right, target), a.T * w @ b)


@pytest.mark.parametrize("target", runnable())
def test_separate_columns_multiply_as_their_matrix_does(target):
    rng = np.random.default_rng(0)
    for rows, width in product([1, 7, 8, 9, 100], [1, 2, 8, 9, 23]):
        a, u, v = (1.0 * rng.integers(-9, 10, shape) for shape in [(rows, width), rows, 2 * width])
        matrix = copy.deepcopy(Separate([column.copy() for column in a.T], target))
        assert np.array_equal(matrix @ v[::2], a @ v[::2])
        assert np.array_equal(u @ matrix, u @ a)
        assert np.array_equal(np.transpose(matrix), a.T)


def test_an_undefined_weight_shows_in_every_entry():
    x, weights = np.eye(200, 11), np.ones(200)
    weights[150] = np.nan
    assert np.isnan(weighted_product(x, weights, x)).all()
