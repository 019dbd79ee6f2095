import numpy as np
import pytest
from scipy import special

from inverlab_scattering.waves import Antennas, incident, received, robin_trace

K = 7.0
ANGLES = np.array([0.0, 0.9, 2.5, 4.0, 5.9])
POINTS = np.random.default_rng(0).uniform(-1, 1, (3, 700, 2)) @ [1, 1j]


def test_a_plane_wave_travels_towards_its_angle():
    along = POINTS.real[..., None] * np.cos(ANGLES) + POINTS.imag[..., None] * np.sin(ANGLES)
    field = incident(K, Antennas(ANGLES, None), POINTS)
    np.testing.assert_allclose(field, np.exp(1j * K * along), rtol=1e-12)


@pytest.mark.parametrize("function", [incident, received])
def test_an_antenna_at_a_distance_is_a_line_source(function):
    distances = np.abs(POINTS[..., None] - 2 * np.exp(1j * ANGLES))
    field = function(K, Antennas(ANGLES, 2.0), POINTS)
    np.testing.assert_allclose(field, 0.25j * special.hankel1(0, K * distances), rtol=1e-12)


def test_the_far_field_is_the_limit_of_the_near_field():
    radius = 1e7
    near = received(K, Antennas(ANGLES, radius), POINTS)
    far = received(K, Antennas(ANGLES, None), POINTS)
    np.testing.assert_allclose(near, far * np.exp(1j * K * radius) / np.sqrt(radius), rtol=2e-6)


@pytest.mark.parametrize("radius", [None, 2.0])
def test_the_robin_trace_matches_finite_differences(radius):
    antennas, step = Antennas(ANGLES, radius), 1e-6
    normals, weights = np.random.default_rng(1).normal(size=(2, *POINTS.shape, 2)) @ [1, 1j]
    behind, here, ahead = (incident(K, antennas, POINTS + s * normals) for s in (-step, 0, step))
    expected = (ahead - behind) / (2 * step) + weights[..., None] * here
    trace = robin_trace(K, antennas, POINTS, normals, weights)
    np.testing.assert_allclose(trace, expected, rtol=0, atol=1e-7)
