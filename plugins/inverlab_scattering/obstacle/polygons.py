"""Compiled loops over finely sampled closed curves (S, M), for `curves`."""

import math

import numpy as np

from inverlab.arrays import Bools, Complex, Floats
from inverlab.numerics.compiling import helper, kernel


@helper
def _length(z: complex) -> float:
    """|z|, without the guard against overflow that makes `abs` slow."""
    return math.sqrt(z.real * z.real + z.imag * z.imag)


@helper
def _straddles(a: complex, b: complex, c: complex, d: complex) -> bool:
    """Whether c and d lie on opposite sides of the line ab, or on it."""
    along = (b - a).conjugate()
    return (along * (c - a)).imag * (along * (d - a)).imag <= 0


@helper
def _runs_meet(z: Complex, first: int, first_end: int, second: int, second_end: int) -> bool:
    """Whether two runs of edges meet, given that x is monotonic along each."""
    last = len(z) - 2
    i, i_step = (first, 1) if z[first].real <= z[first_end].real else (first_end - 1, -1)
    j, j_step = (second, 1) if z[second].real <= z[second_end].real else (second_end - 1, -1)
    while first <= i < first_end and second <= j < second_end:
        a, b, c, d = z[i], z[i + 1], z[j], z[j + 1]
        right_i, right_j = max(a.real, b.real), max(c.real, d.real)
        if (
            min(a.imag, b.imag) <= max(c.imag, d.imag)
            and min(c.imag, d.imag) <= max(a.imag, b.imag)
            and min(a.real, b.real) <= right_j
            and min(c.real, d.real) <= right_i
            and 1 < j - i < last
            and _straddles(a, b, c, d)
            and _straddles(c, d, a, b)
        ):
            return True
        if right_i < right_j:
            i += i_step
        else:
            j += j_step
    return False


@kernel
def crossings(polygons: Complex) -> Bools:
    """Whether each polygon meets itself, by a sweep along x over each pair of monotonic runs."""
    stack, count = polygons.shape
    out = np.empty(stack, np.bool_)
    z, turns = np.empty(count + 1, np.complex128), np.empty(count + 1, np.intp)
    for s in range(stack):
        for i in range(count + 1):
            z[i] = polygons[s, i if i < count else 0]
        runs = turns[0] = 0
        for i in range(1, count):
            if (z[i].real > z[i - 1].real) != (z[i + 1].real > z[i].real):
                runs += 1
                turns[runs] = i
        runs += 1
        turns[runs] = count
        # Only a curve with no width, or with no finite points, never turns back.
        meets = runs == 1
        for a in range(runs):
            for b in range(a + 1, runs):
                meets = meets or _runs_meet(z, turns[a], turns[a + 1], turns[b], turns[b + 1])
        out[s] = meets
    return out


@kernel
def extreme_chords(polygons: Complex) -> Floats:
    """The least ratio of chord to shorter arc, and the longest chord, over vertex pairs: (S, 2)."""
    stack, count = polygons.shape
    out = np.empty((stack, 2))
    # Going twice round, with an extreme for each vertex, lets the inner loop be vectorised.
    x, y, arc = np.empty(2 * count), np.empty(2 * count), np.empty(2 * count)
    least, most = np.empty(count), np.empty(count)
    for s in range(stack):
        travelled = 0.0
        for i in range(count):
            z = polygons[s, i]
            travelled += _length(z - polygons[s, i - 1])
            x[i], y[i], arc[i], least[i], most[i] = z.real, z.imag, travelled, 1.0, 0.0
        for i in range(count):
            x[count + i], y[count + i], arc[count + i] = x[i], y[i], arc[i] + travelled
        for offset in range(1, count // 2 + 1):
            for i in range(count):
                j = np.uintp(i + offset)
                chord, between = (x[j] - x[i]) ** 2 + (y[j] - y[i]) ** 2, arc[j] - arc[i]
                least[i] = min(least[i], chord / min(between, travelled - between) ** 2)
                most[i] = max(most[i], chord)
        neck, longest = 1.0, 0.0
        for i in range(count):
            neck, longest = min(neck, least[i]), max(longest, most[i])
        out[s, 0] = math.sqrt(neck) if travelled > 0 else np.nan
        out[s, 1] = math.sqrt(longest) if travelled >= 0 else np.nan
    return out


@helper
def _cubic(rise: complex, first: complex, second: complex, u: float) -> complex:
    """Hermite's cubic from 0 at u = 0 to `rise` at u = 1, with the given slopes at its ends."""
    return u * (first + u * (3 * rise - 2 * first - second + u * (first + second - 2 * rise)))


@kernel
def equal_steps(jets: Complex, count: int) -> Complex:
    """`count` points at equal arc lengths along the cubic spline through z and dz/dt (S, 2, M)."""
    stack, _, fine = jets.shape
    h = 2 * np.pi / fine
    out = np.empty((stack, count), np.complex128)
    speeds, arc = np.empty(fine + 1), np.empty(fine + 1)
    for s in range(stack):
        z, velocity = jets[s, 0], jets[s, 1]
        arc[0], speeds[0] = 0.0, h * _length(velocity[0])
        for i in range(fine):
            after = i + 1 if i + 1 < fine else 0
            middle = 1.5 * (z[after] - z[i]) - h / 4 * (velocity[i] + velocity[after])
            speeds[i + 1] = h * _length(velocity[after])
            arc[i + 1] = arc[i] + (speeds[i] + 4 * _length(middle) + speeds[i + 1]) / 6
        i = 0
        for j in range(count):
            goal = arc[fine] * j / count
            while i < fine - 1 and arc[i + 1] <= goal:
                i += 1
            after = i + 1 if i + 1 < fine else 0
            span, wanted = arc[i + 1] - arc[i], goal - arc[i]
            u = wanted / span if span > 0 else 0.0
            # The speed barely changes over a step, so its mean serves as Newton's slope.
            for _ in range(3 if span > 0 else 0):
                u += (wanted - _cubic(span, speeds[i], speeds[i + 1], u)) * (1 / span)
            out[s, j] = z[i] + _cubic(z[after] - z[i], h * velocity[i], h * velocity[after], u)
    return out


@kernel
def cauchy_errors(jets: Complex, probes: int) -> Floats:
    """The trapezoid rule's error in ⨍ dz / (z - z_i) = iπ, from z, z' and z'' (S, 3, M).

    It is the mean size over π, taken at `probes` of the points z_i.
    """
    stack, _, count = jets.shape
    out = np.empty(stack)
    x, y, real, imag = np.empty(probes), np.empty(probes), np.empty(probes), np.empty(probes)
    for s in range(stack):
        for p in range(probes):
            i = p * count // probes
            limit = jets[s, 2, i] * jets[s, 1, i].conjugate() * (0.5 / _length(jets[s, 1, i]) ** 2)
            x[p], y[p] = jets[s, 0, i].real, jets[s, 0, i].imag
            real[p], imag[p] = limit.real, limit.imag - count / 2
        for j in range(count):
            z, velocity = jets[s, 0, j], jets[s, 1, j]
            for p in range(probes):
                dx, dy = z.real - x[p], z.imag - y[p]
                scale = 1 / (dx * dx + dy * dy + 1e-300)  # A probe's own term is then 0.
                real[p] += (velocity.real * dx + velocity.imag * dy) * scale
                imag[p] += (velocity.imag * dx - velocity.real * dy) * scale
        total = 0.0
        for p in range(probes):
            total += _length(complex(real[p], imag[p]))
        out[s] = 2 * total / (count * probes)
    return out
