import numpy as np
import pytest

from inverlab_scattering.obstacle.dense import multiply, solve_in_place


def normal(*shape):
    return np.random.default_rng(shape).normal(size=(*shape, 2)) @ [1, 1j]


@pytest.mark.parametrize("sides", [1, 3, 20])
@pytest.mark.parametrize("n", [1, 2, 7, 8, 9, 17, 64, 101])
def test_solve_matches_numpy(n, sides):
    a, b = normal(3, n, n), normal(3, sides, n)
    expected = np.linalg.solve(a.mT, b.mT).mT
    solve_in_place(a, b)
    np.testing.assert_allclose(b, expected, rtol=0, atol=1e-11 * np.abs(expected).max())


def test_solve_pivots_past_a_diagonal_of_zeros():
    a, x = np.roll(np.eye(19, dtype=complex), 11, axis=0)[None], normal(1, 2, 19)
    b = x @ a
    solve_in_place(a, b)
    np.testing.assert_allclose(b, x, rtol=1e-14)


def test_a_failed_solve_does_not_spoil_the_next():
    a, b = normal(2, 13, 13), normal(2, 3, 13)
    a[0] = np.nan
    expected = b[1] @ np.linalg.inv(a[1])
    solve_in_place(a, b)
    assert np.isnan(b[0]).all()
    np.testing.assert_allclose(b[1], expected, rtol=1e-11)


@pytest.mark.parametrize(
    ("rows", "inner", "columns"),
    [(1, 1, 1), (1, 64, 35), (3, 7, 9), (8, 33, 16), (36, 24, 7), (40, 8, 2), (36, 24, 1)],
)
def test_multiply_matches_numpy(rows, inner, columns):
    a, b = normal(3, rows, inner), normal(3, inner, columns)
    np.testing.assert_allclose(multiply(a, b, -0.3), -0.3 * a @ b, rtol=0, atol=1e-13)
