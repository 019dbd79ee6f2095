"""The Nyström matrix of the combined-field equation, with Kress's logarithmic quadrature.

On N nodes x_j, with h = 2π/N, s = |x'|, n = -i x', r = |x_i - x_j| and Euler's constant C:

    G_p  = (ih/2) H_p(kr) - W_|i-j| J_p(kr) / 2π
    B_ij = -k (n_i·(x_i - x_j)/r) G₁ - iη s_i G₀
    B_ii = 1 + h (n_i·x_i'') / (2π s_i²) - iη s_i [h (i/2 - (C + ln(k s_i/2))/π) - W₀/2π]
"""

import math
from functools import lru_cache

import numpy as np
from numba import njit

from inverlab.arrays import Complex, Floats
from inverlab_scattering.bessel import hankel01

_kernel = njit(cache=True, nogil=True, error_model="numpy")


def assemble(jets: Complex, k: float) -> tuple[Complex, Complex, Complex]:
    """B (S, N, N) from x, x' and x'' (S, 3, N), with the 2n and -2iηs (S, N) of its right side."""
    kr = _separations(jets, k)
    return _fill(jets, k, kr, *hankel01(kr), _log_weights(jets.shape[-1]))


@lru_cache(maxsize=256)
def _log_weights(nodes: int) -> Floats:
    """W_j = R_j - h ln(4 sin²(t_j/2)) and W₀ = R₀, where R integrates that logarithm exactly."""
    m = np.arange(1, nodes // 2 + 1)
    weights = np.fft.irfft(np.append(0, -2 * np.pi / m), nodes)[: len(m) + 1]
    weights[1:] -= 2 * np.pi / nodes * np.log(4 * np.sin(np.pi * m / nodes) ** 2)
    return weights


@njit(forceinline=True)
def _cross(a: complex, b: complex) -> float:
    """a × b, which is n·a when b is the tangent x'."""
    return a.real * b.imag - a.imag * b.real


@_kernel
def _separations(jets: Complex, k: float) -> Floats:
    """k |x_i - x_(i+d+1)| at [s, d, i], so that each pair's Bessel functions are found once."""
    stack, _, n = jets.shape
    kr = np.empty((stack, n // 2, n))
    x, y = np.empty(2 * n), np.empty(2 * n)
    for s in range(stack):
        for i in range(n):
            x[i] = x[n + i] = jets[s, 0, i].real
            y[i] = y[n + i] = jets[s, 0, i].imag
        for d in range(n // 2):
            for i in range(n):
                j = np.uintp(i + d + 1)
                kr[s, d, i] = k * math.sqrt((x[i] - x[j]) ** 2 + (y[i] - y[j]) ** 2)
    return kr


@_kernel
def _fill(
    jets: Complex, k: float, kr: Floats, h0: Complex, h1: Complex, log_weights: Floats
) -> tuple[Complex, Complex, Complex]:
    stack, _, n = jets.shape
    h = 2 * np.pi / n
    matrix = np.empty((stack, n, n), np.complex128)
    normals, weights = np.empty((stack, n), np.complex128), np.empty((stack, n), np.complex128)
    speed, coupling = np.empty(n), np.empty(n)
    for s in range(stack):
        z, tangent, bend = jets[s, 0], jets[s, 1], jets[s, 2]
        length = 0.0
        for i in range(n):
            speed[i] = math.sqrt(tangent[i].real ** 2 + tangent[i].imag ** 2)
            length += h * speed[i]
        # η = k alone would leave the matrix nearly singular for a shape far below a wavelength.
        eta = max(k, 2 * np.pi / length)
        for i in range(n):
            coupling[i] = eta * speed[i]
            normals[s, i], weights[s, i] = -2j * tangent[i], -2j * coupling[i]
            double = h * _cross(bend[i], tangent[i]) / (2 * np.pi * speed[i] ** 2)
            single = h * (np.euler_gamma + math.log(k * speed[i] / 2)) + log_weights[0] / 2
            matrix[s, i, i] = complex(
                1 + double + coupling[i] * h / 2, coupling[i] * single / np.pi
            )
        for d in range(n // 2):
            w = log_weights[d + 1] / (2 * np.pi)
            for i in range(n):
                j = np.uintp(i + d + 1 if i + d + 1 < n else i + d + 1 - n)
                zeroth, first, slope = h0[s, d, i], h1[s, d, i], k * k / kr[s, d, i]
                g0_real, g0_imag = -h / 2 * zeroth.imag - w * zeroth.real, h / 2 * zeroth.real
                g1_real, g1_imag = -h / 2 * first.imag - w * first.real, h / 2 * first.real
                chord = z[j] - z[i]
                a, b = slope * _cross(chord, tangent[i]), coupling[i]
                c, e = slope * _cross(tangent[j], chord), coupling[j]
                matrix[s, i, j] = complex(a * g1_real + b * g0_imag, a * g1_imag - b * g0_real)
                matrix[s, j, i] = complex(c * g1_real + e * g0_imag, c * g1_imag - e * g0_real)
    return matrix, normals, weights
