"""Ridge regression: the real x that minimises ‖A x - y‖² + α ‖x‖²."""

from math import prod

from pydantic import Field

from inverlab import hookimpl
from inverlab.arrays import Complex, Floats
from inverlab.contracts import Method, Step
from inverlab_thz import physics
from inverlab_thz.methods._linear import Problem, RealOptions
from inverlab_thz.rig import ThzRig


class RidgeOptions(RealOptions):
    """Ridge regression."""

    weight: float = Field(2.0, gt=0, le=1e6)
    """α, over its Wiener value for a scene of independent cells."""


@hookimpl
def method() -> Method:
    return Method("Ridge regression", RidgeOptions)


@hookimpl
def reconstruct(rig: ThzRig, options: RidgeOptions) -> Step:
    problem = Problem(rig)
    values = 2 * prod(rig.geometry.shape)
    alpha = options.weight * problem.cells / values / physics.snr(rig)
    solver = problem.solver(lambda x: alpha * x, 100)

    def solve(y: Complex) -> Floats:
        back = problem.operator.adjoint(y).real
        return solver(back, 0 * back)

    return problem.step(options, solve)
