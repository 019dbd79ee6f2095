"""The combined-field equation, discretised with Kress's logarithmic quadrature.

On N nodes x_j, with h = 2π/N, s = |x'|, n = -i x', r = |x_i - x_j| and Euler's constant C:

    G_p  = (ih/2) H_p(kr) - W_|i-j| J_p(kr) / 2π
    B_ij = -k (n_i·(x_i - x_j)/r) G₁ - iη s_i G₀
    B_ii = (h/π) Σ_{j≠i} n_j·(x_j - x_i)/r² - iη s_i [h (i/2 - (C + ln(k s_i/2))/π) - W₀/2π]
    B ψ  = 2 (n·∇u_inc - iη s u_inc)

The sum in B_ii stands for the textbook's 1 + h (n_i·x_i'') / (2π s_i²), which it equals in the
limit by Gauss's theorem. It repeats the quadrature error of its column with the opposite sign,
and so is about a hundred times as accurate at sharp tips.
"""

import math
from functools import lru_cache

import numpy as np

from inverlab.arrays import Complex, Floats
from inverlab.numerics.compiling import kernel
from inverlab_scattering.bessel import bessel
from inverlab_scattering.obstacle.dense import solve_in_place
from inverlab_scattering.waves import Antennas, robin_trace

_CHUNK_ENTRIES = 2**16  # Enough to hide Python's overhead, and few enough to stay in the cache.


def densities(jets: Complex, k: float, *transmitters: Antennas) -> Complex:
    """ψ (S, T, N) from x and x' (S, 2, N), for each set of transmitters in turn."""
    stack, _, n = jets.shape
    log_weights, nodes = _log_weights(n), np.empty((stack, 5, 2 * n))
    factors = np.empty((3, stack, n), np.complex128)
    diagonals, normals, weights = factors[0], factors[1], factors[2]
    _fill_nodes(jets, k, log_weights[0], nodes, diagonals, normals, weights)
    _add_gauss_sums(nodes, diagonals)
    traces = [robin_trace(k, each, jets[:, 0], normals, weights) for each in transmitters]
    psi = np.concatenate(traces, axis=-1).swapaxes(1, 2).copy()
    step = max(1, _CHUNK_ENTRIES // n**2)
    for start in range(0, stack, step):
        chunk = slice(start, start + step)
        solve_in_place(_transposed_matrices(nodes[chunk], diagonals[chunk], k), psi[chunk])
    return psi


def _transposed_matrices(nodes: Floats, diagonals: Complex, k: float) -> Complex:
    stack, n = diagonals.shape
    # Each pair of nodes comes once: entry [s, d, i] is for nodes i and i + d + 1.
    kr, matrix = np.empty((stack, n // 2, n)), np.empty((stack, n, n), np.complex128)
    _fill_separations(nodes, k, kr)
    _fill_matrix(nodes, diagonals, k, kr, bessel(kr), _log_weights(n), np.empty((4, n)), matrix)
    return matrix


@lru_cache(maxsize=256)
def _log_weights(nodes: int) -> Floats:
    """W_j = R_j - h ln(4 sin²(t_j/2)) and W₀ = R₀, where R integrates that logarithm exactly."""
    m = np.arange(1, nodes // 2 + 1)
    weights = np.fft.irfft(np.append(0, -2 * np.pi / m), nodes)[: len(m) + 1]
    weights[1:] -= 2 * np.pi / nodes * np.log(4 * np.sin(np.pi * m / nodes) ** 2)
    return weights


@kernel
def _fill_nodes(
    jets: Complex,
    k: float,
    log_weight: float,
    nodes: Floats,
    diagonals: Complex,
    normals: Complex,
    weights: Complex,
) -> None:
    """x, y, n_x, n_y and ηs in `nodes`, then B_ii less its sum, and the right side's 2n and -2iηs.

    The nodes go round twice, so that the loops over pairs need not wrap and can be vectorised.
    """
    stack, _, n = jets.shape
    h = 2 * np.pi / n
    for s in range(stack):
        length = 0.0
        for i in range(n):
            length += h * math.sqrt(jets[s, 1, i].real ** 2 + jets[s, 1, i].imag ** 2)
        # η = k alone would leave the matrix nearly singular for a shape far below a wavelength.
        eta = max(k, 2 * np.pi / length)
        for i in range(n):
            z, normal = jets[s, 0, i], -1j * jets[s, 1, i]
            speed = math.sqrt(normal.real**2 + normal.imag**2)
            single = (h * (np.euler_gamma + math.log(k * speed / 2)) + log_weight / 2) / np.pi
            diagonals[s, i] = eta * speed * complex(h / 2, single)
            normals[s, i], weights[s, i] = 2 * normal, -2j * eta * speed
            for row, value in enumerate((z.real, z.imag, normal.real, normal.imag, eta * speed)):
                nodes[s, row, i] = nodes[s, row, n + i] = value


@kernel
def _add_gauss_sums(nodes: Floats, diagonals: Complex) -> None:
    stack, n = diagonals.shape
    ahead, behind = np.empty(n), np.empty(2 * n)
    for s in range(stack):
        ahead[:], behind[:] = 0.0, 0.0
        for d in range(1, n // 2 + 1):
            share = 0.5 if 2 * d == n else 1.0  # Opposite nodes are paired twice.
            for i in range(n):
                j = np.uintp(i + d)
                dx, dy = nodes[s, 0, j] - nodes[s, 0, i], nodes[s, 1, j] - nodes[s, 1, i]
                scale = share / (dx * dx + dy * dy)
                ahead[i] += scale * (nodes[s, 2, j] * dx + nodes[s, 3, j] * dy)
                behind[j] -= scale * (nodes[s, 2, i] * dx + nodes[s, 3, i] * dy)
        for i in range(n):
            diagonals[s, i] += 2 / n * (ahead[i] + behind[i] + behind[n + i])


@kernel
def _fill_separations(nodes: Floats, k: float, kr: Floats) -> None:
    stack, offsets, n = kr.shape
    for s in range(stack):
        for d in range(offsets):
            for i in range(n):
                j = np.uintp(i + d + 1)
                dx, dy = nodes[s, 0, j] - nodes[s, 0, i], nodes[s, 1, j] - nodes[s, 1, i]
                kr[s, d, i] = k * math.sqrt(dx * dx + dy * dy)


@kernel
def _fill_matrix(
    nodes: Floats,
    diagonals: Complex,
    k: float,
    kr: Floats,
    parts: Floats,
    log_weights: Floats,
    band: Floats,
    matrix: Complex,
) -> None:
    stack, offsets, n = kr.shape
    h = 2 * np.pi / n
    for s in range(stack):
        for i in range(n):
            matrix[s, i, i] = diagonals[s, i]
        for d in range(offsets):
            w = log_weights[d + 1] / (2 * np.pi)
            for i in range(n):
                j = np.uintp(i + d + 1)
                j0, y0 = parts[0, s, d, i], parts[1, s, d, i]
                j1, y1 = parts[2, s, d, i], parts[3, s, d, i]
                g0_real, g0_imag = -h / 2 * y0 - w * j0, h / 2 * j0
                g1_real, g1_imag = -h / 2 * y1 - w * j1, h / 2 * j1
                dx, dy = nodes[s, 0, j] - nodes[s, 0, i], nodes[s, 1, j] - nodes[s, 1, i]
                slope = k * k / kr[s, d, i]
                double, single = slope * (nodes[s, 2, i] * dx + nodes[s, 3, i] * dy), nodes[s, 4, i]
                band[0, i] = double * g1_real + single * g0_imag
                band[1, i] = double * g1_imag - single * g0_real
                double, single = slope * (nodes[s, 2, j] * dx + nodes[s, 3, j] * dy), nodes[s, 4, j]
                band[2, i] = single * g0_imag - double * g1_real
                band[3, i] = -single * g0_real - double * g1_imag
            # Scattered stores would stop the loop above being vectorised.
            for i in range(n - d - 1):
                j = np.uintp(i + d + 1)
                matrix[s, j, i] = complex(band[0, i], band[1, i])
                matrix[s, i, j] = complex(band[2, i], band[3, i])
            for wrapped in range(d + 1):
                j = np.uintp(n - d - 1 + wrapped)
                matrix[s, wrapped, j] = complex(band[0, j], band[1, j])
                matrix[s, j, wrapped] = complex(band[2, j], band[3, j])
