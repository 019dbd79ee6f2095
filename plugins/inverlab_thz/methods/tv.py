"""Total variation: the real x ≥ 0 that minimises ½ ‖A x - y‖² + λ Σ |∇x|, by ADMM."""

import numpy as np
from pydantic import Field

from inverlab import hookimpl
from inverlab.arrays import Complex, Floats
from inverlab.contracts import Method, Step
from inverlab.numerics.compiling import kernel
from inverlab_thz.methods._linear import Problem, RealOptions
from inverlab_thz.rig import ThzRig

_COUPLING = 0.7
_RELAXATION = 1.7
_INNER_STEPS = 4


class TvOptions(RealOptions):
    """Total variation."""

    weight: float = Field(0.7, gt=0, le=1000)
    """λ, over the noise in each real part of an echo."""
    positive: bool = True
    """Keep the reflectivity at or above zero."""
    steps: int = Field(60, ge=1, le=100_000)


@hookimpl
def method() -> Method:
    return Method("Total variation", TvOptions)


@hookimpl
def reconstruct(rig: ThzRig, options: TvOptions) -> Step:
    problem = Problem(rig)
    solver = problem.solver(lambda x: _COUPLING * _gathered(_split(x)), _INNER_STEPS)
    shrink = options.weight * problem.deviation / _COUPLING
    floor = 0.0 if options.positive else -np.inf

    def solve(y: Complex) -> Floats:
        back = problem.operator.adjoint(y).real.copy()
        x, (parts, duals) = np.zeros_like(back), np.zeros((2, 3, *back.shape), np.float32)
        for _ in range(options.steps):
            x = solver(back + _COUPLING * _gathered(parts - duals), x)
            _project(_split(x), parts, duals, np.float32(shrink), np.float32(floor))
        return parts[2]

    return problem.step(options, solve)


def _split(x: Floats) -> Floats:
    """Differences along y and along x, and x itself."""
    parts = np.zeros((3, *x.shape), x.dtype)
    np.subtract(x[:, 1:], x[:, :-1], out=parts[0, :, :-1])
    np.subtract(x[..., 1:], x[..., :-1], out=parts[1, ..., :-1])
    parts[2] = x
    return parts


def _gathered(parts: Floats) -> Floats:
    """The transpose of `_split`."""
    x = parts[2] - parts[0] - parts[1]
    x[:, 1:] += parts[0, :, :-1]
    x[..., 1:] += parts[1, ..., :-1]
    return x


@kernel
def _project(found: Floats, parts: Floats, duals: Floats, shrink: float, floor: float) -> None:
    """Shrink the differences and bound x, and keep what that took away."""
    new, z, u = found.reshape(3, -1), parts.reshape(3, -1), duals.reshape(3, -1)
    relax, one = np.float32(_RELAXATION), np.float32(1)
    for i in range(z.shape[1]):
        down = u[0, i] + z[0, i] + relax * (new[0, i] - z[0, i])
        across = u[1, i] + z[1, i] + relax * (new[1, i] - z[1, i])
        value = u[2, i] + z[2, i] + relax * (new[2, i] - z[2, i])
        kept = one - shrink / max(np.sqrt(down * down + across * across), shrink)
        z[0, i], z[1, i], z[2, i] = kept * down, kept * across, max(value, floor)
        u[0, i], u[1, i], u[2, i] = down - z[0, i], across - z[1, i], value - z[2, i]
