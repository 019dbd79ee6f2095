"""Shapes a second of the obstacle solver against a tuned NumPy one, each on one core.

Both solve the same discrete equations, so their errors should agree. Exits with 1 if the solver
is under three times as fast in any job, or less accurate.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
from common import Targets
from scipy import special
from scipy.linalg import lapack
from threadpoolctl import threadpool_limits

from inverlab.arrays import Complex, Floats, Ints
from inverlab_scattering.obstacle.curves import from_coefficients, resample
from inverlab_scattering.obstacle.nystrom import scattered_field
from inverlab_scattering.waves import Antennas

TARGET = 3.0
SHAPES = 64
ROUNDS = 15


@dataclass(frozen=True)
class Job:
    name: str
    k: float
    size: float
    transmitters: Antennas
    receivers: Antennas


def ring(count: int, radius: float | None) -> Antennas:
    return Antennas(2 * np.pi * np.arange(count) / count, radius)


JOBS = [
    Job("far 1 x 35", 1.5, 1.0, ring(1, None), ring(35, None)),
    Job("ring 8 x 16", 63.0, 0.04, ring(8, 0.4), ring(16, 0.4)),
    Job("ring 36 x 72", 168.0, 0.025, ring(36, 0.72), ring(72, 0.76)),
]


@cache
def tables(n: int) -> tuple[Ints, Ints, Ints, Floats, float, Complex]:
    """Each pair i < j, a map from the matrix to the pairs, W/2π of each, R₀/2π, and im."""
    t, m = 2 * np.pi * np.arange(n) / n, np.arange(1, n // 2)
    r = -4 * np.pi / n * (np.cos(np.outer(t, m)) @ (1 / m) + np.cos(n * t / 2) / n)
    i, j = np.triu_indices(n, 1)
    pair = np.zeros((n, n), np.intp)
    pair[i, j] = pair[j, i] = np.arange(len(i))
    w = r[j - i] - 2 * np.pi / n * np.log(4 * np.sin(t[j - i] / 2) ** 2)
    return i, j, pair, w / (2 * np.pi), r[0] / (2 * np.pi), 1j * np.fft.fftfreq(n, 1 / n)


def joined(real: Floats, imaginary: Floats) -> Complex:
    out = np.empty(real.shape, np.complex128)
    out.real, out.imag = real, imaginary
    return out


def numpy_field(job: Job, curves: Complex, nodes: int) -> Complex:
    """Real Bessel routines, each pair of nodes once, cached weights, and LAPACK with no copy.

    Work on single nodes is done for the whole stack. Work on pairs goes a shape at a time, which
    keeps it in the cache.
    """
    k, h, far = job.k, 2 * np.pi / nodes, job.transmitters.radius is None
    i, j, pair, w, r0, im = tables(nodes)
    points = resample(curves, nodes)
    normals = -1j * np.fft.ifft(im * np.fft.fft(points))
    speeds = np.abs(normals)
    single = h * (0.5j - (np.euler_gamma + np.log(k * speeds / 2)) / np.pi) - r0
    diagonals = -1j * k * speeds * single
    sources, sinks = (
        np.exp(1j * each.angles)[:, None] * (each.radius or 1)
        for each in (job.transmitters, job.receivers)
    )
    fields = np.empty((len(curves), len(sources), len(sinks)), np.complex128)
    for z, n, s, diagonal, field in zip(points, normals, speeds, diagonals, fields, strict=True):
        kr = k * np.abs(z.take(i) - z.take(j))
        j0, j1, scale = special.j0(kr), special.j1(kr), k * k / kr
        g0 = joined(k * h / 2 * j0, k * (h / 2 * special.y0(kr) + w * j0))  # -iη G₀
        g1 = joined(scale * (-h / 2 * special.y1(kr) - w * j1), scale * (h / 2) * j1)  # k G₁ / r
        # This is the transpose of B, which is B itself in LAPACK's order.
        reach = z.view(np.float64).reshape(-1, 2) @ n.view(np.float64).reshape(-1, 2).T
        reach -= reach.diagonal().copy()
        matrix, second = g1.take(pair), g0.take(pair)
        matrix *= reach
        second *= s
        matrix += second
        np.fill_diagonal(matrix, diagonal - h / np.pi * np.vecdot(reach, (scale / kr).take(pair)))
        if far:
            wave = np.exp(1j * k * (sources.conj() * z).real)
            right = 2j * k * ((sources.conj() * n).real - s) * wave
            phase = -k * (sinks.conj() * z).real
            seen = joined(np.cos(phase), np.sin(phase))
            factor = np.exp(0.25j * np.pi) / np.sqrt(8 * np.pi * k)
        else:
            away = z - sources
            kr = k * np.abs(away)
            right = joined(special.y1(kr), -special.j1(kr))
            right *= k * k / 2 * (n.conj() * away).real / kr
            right += k / 2 * s * joined(special.j0(kr), special.y0(kr))
            kr = k * np.abs(z - sinks)
            seen, factor = joined(special.j0(kr), special.y0(kr)), 0.25j
        density = lapack.zgesv(matrix.T, right.T, overwrite_a=True, overwrite_b=True)[2]
        np.multiply(density.T @ seen.T, -h * factor, out=field)
    return fields


def compiled_field(job: Job, curves: Complex, nodes: int) -> Complex:
    return scattered_field(curves, np.array([job.k]), job.transmitters, job.receivers, nodes)[:, 0]


def random_shapes() -> Complex:
    """Perturbed circles. Σ |m c_m| < 1 over the perturbation keeps each one simple."""
    deviations = np.array([0.025, 0.08, 0.17, 0.22, 0, 0, 0.17, 0.08, 0.025])
    series = deviations * (np.random.default_rng(0).normal(size=(SHAPES, 9, 2)) @ [1, 1j])
    series *= 0.95 / (np.abs(series) @ np.abs(np.arange(-4, 5)))[:, None]
    series[:, 5] = 1
    return from_coefficients(series, 32)


def best_rates(solvers: list[Callable[[], Complex]]) -> Floats:
    """The solvers take turns, so that a busy machine slows them alike."""
    seconds = np.empty((ROUNDS, len(solvers)))
    for turn, which in np.ndindex(seconds.shape):
        start = time.process_time()
        solvers[which]()
        seconds[turn, which] = time.process_time() - start
    return SHAPES / seconds.min(axis=0)


def main() -> None:
    print("job           nodes    NumPy/s   ours/s   ratio   NumPy error   our error")
    ratios, excess = [], []
    for job in JOBS:
        curves = job.size * random_shapes()
        exact = numpy_field(job, curves, 256)
        for nodes in (64, 128):
            solvers: list[Callable[[], Complex]] = [
                partial(field, job, curves, nodes) for field in (numpy_field, compiled_field)
            ]
            theirs, ours = (np.linalg.norm(f() - exact) / np.linalg.norm(exact) for f in solvers)
            slow, fast = best_rates(solvers)
            print(
                f"{job.name:13} {nodes:5} {slow:10.0f} {fast:8.0f} {fast / slow:7.1f} "
                f"{theirs:13.1e} {ours:11.1e}"
            )
            ratios.append(fast / slow)
            excess.append(ours / (theirs + 1e-12))
    targets = Targets()
    targets.at_least("least speed ratio", min(ratios), TARGET)
    targets.at_most("greatest error ratio", max(excess), 2)
    targets.finish()


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
