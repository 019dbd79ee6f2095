"""H₀⁽¹⁾(x), H₁⁽¹⁾(x) and exp(ix) for real x, in loops that the compiler can vectorise.

Each is a few polynomials, fitted to SciPy at import. The relative error is about 1e-14, plus the
x · 1e-16 that rounding x puts into any phase.

Kernels call only kernels of their own file, here and elsewhere in this package: Numba's cache
does not notice a change to a callee in another file.
"""

import math
from collections.abc import Callable

import numpy as np
from numba import njit
from numpy.polynomial import chebyshev
from scipy import special

from inverlab.arrays import Complex, Floats

_SPLIT = 8.0  # Power series serve below this argument, and Hankel's expansion above it.
_BLOCK = 512  # Arguments that stay in the first-level cache between the two passes.

_kernel = njit(cache=True, nogil=True, error_model="numpy")
_inlined = njit(error_model="numpy", forceinline=True)


def _fit(even: Callable[[Floats], Floats], limit: float, degree: int) -> Floats:
    """even(v) for |v| ≤ limit as a polynomial in 2(v/limit)² - 1, highest power first."""
    series = chebyshev.chebinterpolate(lambda u: even(limit * np.sqrt((u + 1) / 2)), degree)
    return chebyshev.cheb2poly(series)[::-1].copy()


def _envelope(order: int, inverse: Floats) -> Complex:
    """P + iQ = √x exp(-i(x - π/4 - order π/2)) H(x), at x = 1/inverse."""
    turn = np.exp(0.25j * np.pi * (1 + 2 * order))
    return turn * special.hankel1e(order, 1 / inverse) / np.sqrt(inverse)


_COS = _fit(lambda turns: np.cos(2 * np.pi * turns), 0.5, 10)
_SIN = _fit(lambda turns: np.sin(2 * np.pi * turns) / turns, 0.5, 9)
_ATANH = _fit(lambda v: np.arctanh(v) / v, 0.172, 6)
_J0 = _fit(special.j0, _SPLIT, 14)
_J1 = _fit(lambda x: special.j1(x) / x, _SPLIT, 14)
_Y0 = _fit(lambda x: special.y0(x) - 2 / np.pi * np.log(x) * special.j0(x), _SPLIT, 14)
_Y1 = _fit(
    lambda x: (special.y1(x) - 2 / np.pi * (np.log(x) * special.j1(x) - 1 / x)) / x, _SPLIT, 14
)
_P0 = _fit(lambda v: _envelope(0, v).real, 1 / _SPLIT, 8)
_Q0 = _fit(lambda v: _envelope(0, v).imag / v, 1 / _SPLIT, 8)
_P1 = _fit(lambda v: _envelope(1, v).real, 1 / _SPLIT, 8)
_Q1 = _fit(lambda v: _envelope(1, v).imag / v, 1 / _SPLIT, 8)
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))


def cis(x: Floats) -> Complex:
    """exp(ix)."""
    out = np.empty(np.shape(x), np.complex128)
    _fill_cis(_flat(x), out.reshape(-1))
    return out


def hankel0(x: Floats) -> Complex:
    """H₀⁽¹⁾(x) = J₀(x) + i Y₀(x), for x > 0."""
    h0 = np.empty(np.shape(x), np.complex128)
    _fill_hankel(_flat(x), h0.reshape(-1), None)
    return h0


def hankel01(x: Floats) -> tuple[Complex, Complex]:
    """H₀⁽¹⁾(x) and H₁⁽¹⁾(x), for x > 0."""
    h0, h1 = np.empty((2, np.size(x)), np.complex128)
    _fill_hankel(_flat(x), h0, h1)
    return h0.reshape(np.shape(x)), h1.reshape(np.shape(x))


def _flat(x: Floats) -> Floats:
    return np.ascontiguousarray(x, np.float64).reshape(-1)


# Only here may products fuse with sums. There is just one way to do it, so a loop's vector body
# and its scalar remainder round alike, and no value depends on its place in the array.
@njit(fastmath={"contract"}, forceinline=True)
def _polynomial(coefficients: Floats, u: float) -> float:
    total = coefficients[0]
    for power in range(1, len(coefficients)):
        total = total * u + coefficients[power]
    return total


@_inlined
def _rotation(turns: float) -> complex:
    """exp(2πi turns)."""
    turns -= np.rint(turns)
    u = 8 * turns * turns - 1
    return complex(_polynomial(_COS, u), turns * _polynomial(_SIN, u))


@_inlined
def _log(x: float) -> float:
    """ln(2ᵉ m) = e ln 2 + 2 atanh((m - 1)/(m + 1)), with m between √½ and √2."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits - _ROOT_HALF_BITS) >> 52
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
    v = (mantissa - 1) / (mantissa + 1)
    series = _polynomial(_ATANH, 2 / 0.172**2 * v * v - 1)
    return np.int32(exponent) * math.log(2) + 2 * v * series


@_inlined
def _small(x: float) -> tuple[complex, complex]:
    """Y₀ = (2/π) J₀ ln x + an even series; Y₁ = (2/π)(J₁ ln x - 1/x) + an odd one."""
    u = 2 / _SPLIT**2 * x * x - 1
    log = 2 / np.pi * _log(x)
    j0, j1 = _polynomial(_J0, u), x * _polynomial(_J1, u)
    y0 = log * j0 + _polynomial(_Y0, u)
    y1 = log * j1 + x * _polynomial(_Y1, u) - 2 / np.pi / x
    return complex(j0, y0), complex(j1, y1)


@_inlined
def _large(x: float) -> tuple[complex, complex]:
    """H = (P + iQ) exp(i(x - π/4 - order π/2)) / √x, with P even and Q odd in 1/x."""
    v = 1 / x
    u = 2 * _SPLIT**2 * v * v - 1
    turn, root = _rotation(x * (0.5 / np.pi) - 0.125), math.sqrt(v)
    wave = complex(root * turn.real, root * turn.imag)
    h0 = wave * complex(_polynomial(_P0, u), v * _polynomial(_Q0, u))
    h1 = wave * complex(v * _polynomial(_Q1, u), -_polynomial(_P1, u))
    return h0, h1


@_kernel
def _fill_cis(x: Floats, out: Complex) -> None:
    for i in range(len(x)):
        out[i] = _rotation(x[i] * (0.5 / np.pi))


@_kernel
def _fill_hankel(x: Floats, h0: Complex, h1: Complex | None) -> None:
    spare0, spare1 = np.empty(_BLOCK, np.complex128), np.empty(_BLOCK, np.complex128)
    for start in range(0, len(x), _BLOCK):
        block, out0 = x[start : start + _BLOCK], h0[start:]
        out1 = spare1 if h1 is None else h1[start:]
        small = 0
        for i in range(len(block)):
            small += block[i] < _SPLIT
        mixed = 0 < small < len(block)
        if small < len(block):
            for i in range(len(block)):
                out0[i], first = _large(block[i])
                if h1 is not None:
                    out1[i] = first
        if small:
            to0, to1 = (spare0, spare1) if mixed else (out0, out1)
            for i in range(len(block)):
                to0[i], first = _small(block[i])
                if h1 is not None:
                    to1[i] = first
        if mixed:
            for i in range(len(block)):
                if block[i] < _SPLIT:
                    out0[i], out1[i] = spare0[i], spare1[i]
