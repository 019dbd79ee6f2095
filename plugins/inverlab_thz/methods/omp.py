"""Orthogonal matching pursuit on the stacked real system, with its columns normalised."""

import numpy as np
from pydantic import Field

from inverlab import hookimpl
from inverlab.arrays import Complex, Floats
from inverlab.contracts import Method, Step
from inverlab.errors import InputError
from inverlab.numerics.compiling import kernel
from inverlab_thz.methods._linear import MAX_DENSE, Problem, RealOptions
from inverlab_thz.rig import ThzRig


class OmpOptions(RealOptions):
    """Orthogonal matching pursuit."""

    atoms: int = Field(80, ge=1, le=10_000)
    """Cells to choose. No more are chosen than a quarter of a frame's real values."""


@hookimpl
def method() -> Method:
    return Method("Orthogonal matching pursuit", OmpOptions)


@hookimpl
def reconstruct(rig: ThzRig, options: OmpOptions) -> Step:
    problem = Problem(rig)
    if problem.cells**2 > MAX_DENSE:
        raise InputError(f"omp takes at most {int(MAX_DENSE**0.5):,} cells. Use tv or cnn.")
    matrix = problem.stacked("omp").astype(float)
    norms = np.maximum(np.linalg.norm(matrix, axis=0), 1e-30)
    matrix /= norms
    gram, atoms = matrix.T @ matrix, min(options.atoms, len(matrix) // 4 + 1, problem.cells)

    def solve(y: Complex) -> Floats:
        return _pursue(gram, y.reshape(len(y), -1).view(np.float32) @ matrix, atoms) / norms

    return problem.step(options, solve)


@kernel
def _pursue(gram: Floats, overlaps: Floats, atoms: int) -> Floats:
    """Keeps each chosen column's overlaps with all others, once it is made orthonormal."""
    out, basis = np.zeros_like(overlaps), np.empty((atoms, len(gram)))
    chosen, amounts = np.empty(atoms, np.intp), np.empty(atoms)
    for frame, left in enumerate(overlaps):
        count = 0
        while count < atoms:
            best = np.abs(left).argmax()
            row = basis[count]
            row[:] = gram[best]
            if count:
                row -= basis[:count, best].copy() @ basis[:count]
            if row[best] < 1e-10:
                break
            row *= 1 / np.sqrt(row[best])
            chosen[count], amounts[count] = best, left[best] / row[best]
            for i in range(len(row)):
                left[i] -= amounts[count] * row[i]
            count += 1
        for k in range(count - 1, -1, -1):
            for later in chosen[k + 1 : count]:
                amounts[k] -= basis[k, later] * out[frame, later]
            out[frame, chosen[k]] = amounts[k] / basis[k, chosen[k]]
    return out
