"""J₀, Y₀, J₁, Y₁, cos and sin of real arguments, in loops that the compiler can vectorise.

Each is a few polynomials, fitted to SciPy at import. The error in J + iY is about 1e-14 of its
size, plus the x · 1e-16 that rounding x puts into any phase.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.polynomial import chebyshev
from scipy import special

from inverlab.arrays import Complex, Floats
from inverlab.numerics.compiling import helper, kernel

_SPLIT = 8.0  # Power series serve below this argument, and Hankel's expansion above it.
_BLOCK = 128  # A block whose arguments all lie on one side of the split skips the other formula.


def _fit(even: Callable[[Floats], Floats], limit: float, degree: int) -> tuple[float, ...]:
    """even(v) for |v| ≤ limit as a polynomial in 2(v/limit)² - 1, lowest power first."""
    u = chebyshev.chebpts1(degree + 1)
    series = chebyshev.chebfit(u, even(limit * np.sqrt((u + 1) / 2)), degree)
    return tuple(chebyshev.cheb2poly(series).tolist())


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


def cos_sin(x: Floats) -> Floats:
    """cos x and sin x, along a new first axis."""
    out = np.empty((2, *np.shape(x)))
    _fill_cos_sin(_flat(x), out.reshape(2, -1))
    return out


def bessel(x: Floats) -> Floats:
    """J₀(x), Y₀(x), J₁(x) and Y₁(x) for x > 0, along a new first axis."""
    out = np.empty((4, *np.shape(x)))
    _fill_bessel(_flat(x), out.reshape(4, -1))
    return out


def _flat(x: Floats) -> Floats:
    return np.ascontiguousarray(x, np.float64).reshape(-1)


@intrinsic
def _polynomial(_: Any, coefficients: Any, u: Any) -> Any:
    """Σ c_p uᵖ by Estrin's scheme, whose short chains of dependence keep the processor busy.

    It is unrolled here because a loop would stop the loop around it being vectorised.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        terms, power = cgutils.unpack_tuple(builder, arguments[0]), arguments[1]
        while len(terms) > 1:
            for p in range(1, len(terms), 2):
                product = builder.fmul(terms[p], power, flags=["contract"])
                terms[p - 1] = builder.fadd(terms[p - 1], product, flags=["contract"])
            terms, power = terms[::2], builder.fmul(power, power)
        return terms[0]

    return types.float64(coefficients, types.float64), generate


@helper
def _rotation(turns: float) -> tuple[float, float]:
    """The cosine and sine of 2π turns."""
    turns -= np.rint(turns)
    u = 8 * turns * turns - 1
    return _polynomial(_COS, u), turns * _polynomial(_SIN, u)


@helper
def _log(x: float) -> float:
    """ln(2ᵉ m) = e ln 2 + 2 atanh((m - 1)/(m + 1)), with m between √½ and √2."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits - _ROOT_HALF_BITS) >> 52
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
    v = (mantissa - 1) / (mantissa + 1)
    series = _polynomial(_ATANH, 2 / 0.172**2 * v * v - 1)
    return np.int32(exponent) * math.log(2) + 2 * v * series


@helper
def _small(x: float) -> tuple[float, float, float, float]:
    """Y₀ = (2/π) J₀ ln x + an even series; Y₁ = (2/π)(J₁ ln x - 1/x) + an odd one."""
    u = 2 / _SPLIT**2 * x * x - 1
    log = 2 / np.pi * _log(x)
    j0, j1 = _polynomial(_J0, u), x * _polynomial(_J1, u)
    y0 = log * j0 + _polynomial(_Y0, u)
    y1 = log * j1 + x * _polynomial(_Y1, u) - 2 / np.pi / x
    return j0, y0, j1, y1


@helper
def _large(x: float) -> tuple[float, float, float, float]:
    """H = (P + iQ) exp(i(x - π/4 - order π/2)) / √x, with P even and Q odd in 1/x."""
    v = 1 / x
    u = 2 * _SPLIT**2 * v * v - 1
    cos, sin = _rotation(x * (0.5 / np.pi) - 0.125)
    cos, sin = cos * math.sqrt(v), sin * math.sqrt(v)
    p0, q0 = _polynomial(_P0, u), v * _polynomial(_Q0, u)
    p1, q1 = _polynomial(_P1, u), v * _polynomial(_Q1, u)
    return p0 * cos - q0 * sin, p0 * sin + q0 * cos, p1 * sin + q1 * cos, q1 * sin - p1 * cos


@kernel
def _fill_cos_sin(x: Floats, out: Floats) -> None:
    for i in range(len(x)):
        out[0, i], out[1, i] = _rotation(x[i] * (0.5 / np.pi))


@kernel
def _fill_bessel(x: Floats, out: Floats) -> None:
    # Unsigned indices spare Numba its test for negative ones, which would stop the vectorising.
    for block in range(0, len(x), _BLOCK):
        start, stop = np.uintp(block), np.uintp(min(block + _BLOCK, len(x)))
        small = 0
        for i in range(start, stop):
            small += x[i] < _SPLIT
        if small:
            for i in range(start, stop):
                out[0, i], out[1, i], out[2, i], out[3, i] = _small(x[i])
        if small < stop - start:
            for i in range(start, stop):
                kept, large = (out[0, i], out[1, i], out[2, i], out[3, i]), _large(x[i])
                out[0, i], out[1, i], out[2, i], out[3, i] = kept if x[i] < _SPLIT else large
