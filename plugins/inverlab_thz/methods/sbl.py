"""Sparse Bayesian learning: each cell has its own prior variance γ, found by MacKay's updates."""

import numpy as np
import scipy.linalg
from pydantic import Field

from inverlab import hookimpl
from inverlab.arrays import Complex, Floats
from inverlab.contracts import Method, Step
from inverlab_thz.methods._linear import Problem, RealOptions
from inverlab_thz.rig import ThzRig


class SblOptions(RealOptions):
    """Sparse Bayesian learning."""

    updates: int = Field(2, ge=1, le=1000)
    """Each makes the image sparser. Run to the end, they fit the noise."""


@hookimpl
def method() -> Method:
    return Method("Sparse Bayesian learning", SblOptions)


@hookimpl
def reconstruct(rig: ThzRig, options: SblOptions) -> Step:
    problem = Problem(rig)
    matrix, noise = problem.stacked("sbl"), max(problem.deviation**2, 1e-4)
    start = np.full(problem.cells, len(matrix) / 2 / problem.cells, np.float32)
    turn = None
    if len(matrix) > problem.cells:  # Only this many combinations of the echoes say anything.
        turn, matrix = np.linalg.qr(matrix)

    def mean(y: Floats) -> Floats:
        variances = start
        for _ in range(options.updates + 1):
            scaled = matrix * np.sqrt(variances)
            covariance = scaled @ scaled.T + noise * np.eye(len(matrix), dtype=np.float32)
            root = scipy.linalg.cholesky(covariance, lower=True, check_finite=False)
            both = np.column_stack([matrix, y])
            both = scipy.linalg.solve_triangular(root, both, lower=True, check_finite=False)
            white, overlaps = both[:, :-1], both[:, -1] @ both[:, :-1]
            found = variances * overlaps
            variances = found * overlaps / np.maximum(np.vecdot(white.T, white.T), 1e-20)
            variances = np.maximum(variances, 1e-10)
        return found

    def solve(y: Complex) -> Floats:
        rows = y.reshape(len(y), -1).view(np.float32)
        return np.array([mean(row) for row in (rows if turn is None else rows @ turn)])

    return problem.step(options, solve)
