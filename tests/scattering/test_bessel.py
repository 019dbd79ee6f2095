import numpy as np
import pytest
from scipy import special

from inverlab_scattering.bessel import bessel, cos_sin


@pytest.mark.parametrize(
    "x",
    [np.geomspace(1e-12, 1e4, 5000), np.linspace(0.01, 40, 5000), np.nextafter(8.0, [0, 8, 9])],
    ids=["decades", "first zeros", "where the formulas meet"],
)
def test_hankel_functions_match_scipy(x):
    j0, y0, j1, y1 = bessel(x)
    for order, ours in enumerate([j0 + 1j * y0, j1 + 1j * y1]):
        assert np.all(np.abs(ours / special.hankel1(order, x) - 1) < 2e-13 + 1e-15 * x)


def test_j1_keeps_its_digits_where_y1_dwarfs_it():
    x = np.geomspace(1e-12, 1, 50)
    np.testing.assert_allclose(bessel(x)[2], special.j1(x), rtol=1e-12)


def test_cos_and_sin_match_numpy():
    x = np.random.default_rng(0).uniform(-1, 1, (50, 7)) * np.logspace(-2, 4, 7)
    assert np.all(np.abs(cos_sin(x) - [np.cos(x), np.sin(x)]) < 2e-14 + 1e-15 * np.abs(x))


@pytest.mark.parametrize("function", [bessel, cos_sin])
def test_a_value_does_not_depend_on_its_neighbours(function):
    x = np.random.default_rng(1).uniform(0.1, 16, 301)
    np.testing.assert_array_equal(function(x), np.hstack([function(each) for each in x[:, None]]))
