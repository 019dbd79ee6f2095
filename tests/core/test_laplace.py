import os
import subprocess
import sys

import numpy as np
import pytest
import skfem
from skfem.helpers import dot, grad, mul

from inverlab.numerics.discs import disc
from inverlab.numerics.laplace import Laplace
from inverlab.numerics.pixels import Averaging


def problem(rim, spacing, terminals=5):
    """A disc whose rim is tied to the terminals by random conductances."""
    mesh, rng = disc(rim, spacing), np.random.default_rng(0)
    links = np.zeros((rim + terminals,) * 2)
    links[:rim, rim:] = rng.random((rim, terminals))
    links += links.T
    outside = np.diag(links.sum(axis=1)) - links
    sigma = rng.uniform([1, -0.5, 1], [5, 0.5, 5], (11, len(mesh.triangles), 3))
    return mesh, outside, sigma, Laplace(mesh.points, mesh.triangles, np.arange(rim), outside)


@pytest.mark.parametrize(("rim", "spacing"), [(7, 1.0), (24, 0.3), (61, 0.1)])
def test_admittance_and_potentials_match_a_dense_solve(rim, spacing):
    mesh, outside, sigma, solver = problem(rim, spacing)
    basis = skfem.Basis(skfem.MeshTri(mesh.points.T, mesh.triangles.T), skfem.ElementTriP1())
    tensor = sigma[-1].T[[[0, 1], [1, 2]]][..., None]
    form = skfem.BilinearForm(lambda u, v, _: dot(mul(tensor, grad(u)), grad(v)))
    stiffness, coupling = form.assemble(basis).toarray(), np.zeros((len(mesh.points), 5))
    stiffness[:rim, :rim] += outside[:rim, :rim]
    coupling[:rim] = outside[:rim, rim:]
    wanted = -np.linalg.solve(stiffness, coupling)
    admittance, potentials = solver.potentials(sigma)
    np.testing.assert_allclose(potentials[-1], wanted, atol=1e-12)
    np.testing.assert_allclose(admittance[-1], outside[rim:, rim:] + coupling.T @ wanted, 1e-10)
    np.testing.assert_array_equal(solver.admittance(sigma), admittance)
    np.testing.assert_array_equal(solver.admittance(sigma[3:4]), admittance[3:4])


def test_sensitivity_is_the_derivative_of_the_admittance():
    _, _, sigma, solver = problem(24, 0.3)
    sigma, pairs = sigma[:1, :, 0], np.array([[0, 1], [2, 4]])
    change = np.random.default_rng(1).normal(size=sigma.shape)
    above, below = solver.admittance(sigma + 1e-5 * change * [[1], [-1]])[:, *pairs.T]
    found = change[0] @ solver.sensitivity(solver.potentials(sigma)[1][0], pairs)
    np.testing.assert_allclose(found, (above - below) / 2e-5, rtol=1e-5)


def test_the_solver_is_right_without_wide_vectors(tmp_path):
    generic = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    test = f"{__file__}::test_admittance_and_potentials_match_a_dense_solve"
    run = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", test]
    done = subprocess.run(run, env=os.environ | generic, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_a_cut_triangle_is_harmonic_across_the_edge_and_arithmetic_along_it():
    line = np.linspace(-1, 1, 200)
    corners = np.array([[[-1, 0], [1, 1], [1, -1]]], float)
    averaging = Averaging(corners, line, line, np.ones((200, 200), bool))
    image = np.where(line[:, None] > 0, 4.0, 1.0) * np.ones(200)
    np.testing.assert_allclose(
        averaging.laminates(image[None], 0.5)[0, 0], [2.5, 0, 1.6], atol=0.17
    )
    assert np.isnan(averaging.laminates(image[None], 2)).any()
