import numpy as np
import pytest
from scipy.special import hankel2

from inverlab import InputError
from inverlab_ultrasound.acoustics import Acoustics, ricker
from inverlab_ultrasound.grids import Grid

MM, HERTZ = 1e-3, 1e5


def job(elements, fineness=1, size=(50, 60), steps=800, threads=None):
    """The reference job, or one on a grid that many times finer. Lengths are in millimetres."""
    shape = size[0] * fineness + 1, size[1] * fineness + 1
    grid = Grid(shape, MM / fineness, 1e-7 / fineness, HERTZ, 4200, 10 * fineness)
    pulse = ricker(HERTZ, grid.time_step, steps * fineness) * fineness**2
    return Acoustics(grid, MM * np.array(elements, float), pulse, threads)


def water(solver):
    return np.full(solver.grid.shape, 1500.0), np.full(solver.grid.shape, 1000.0)


def bone(solver):
    y, x = np.indices(solver.grid.shape) * solver.grid.spacing / MM
    tissue = np.digitize(np.hypot(x - 27, 1.2 * (y - 24)), [9, 14])
    return np.array([1450.0, 4000, 1500])[tissue], np.array([950.0, 1800, 1000])[tissue]


def green(distance, steps=800):
    """P = (ρω/4) H₀(ωr/c) S h², for a source that is sampled at half steps."""
    omega = 2 * np.pi * np.fft.rfftfreq(8192, 1e-7)[1:]
    source = np.fft.rfft(ricker(HERTZ, 1e-7, 8192))[1:] * np.exp(-0.5e-7j * omega)
    spectrum = 1000 * omega / 4 * hankel2(0, omega * distance * MM / 1500) * source * MM**2
    return np.fft.irfft(np.append(0, spectrum))[:steps]


def error(found, wanted):
    return np.linalg.norm(found - wanted) / np.linalg.norm(wanted)


def test_a_pulse_in_water_is_the_green_s_function():
    solver = job([(20, 25), (40, 25)])
    trace = solver.traces(*water(solver), [0])[0, 1]
    assert trace.max() == pytest.approx(42.91, rel=0.025)
    assert trace.argmax() == pytest.approx(274, abs=1)
    assert error(trace, green(20)) < 0.025


def test_elements_between_nodes_are_interpolated():
    solver = job([(20.3, 24.5), (40.75, 26.1)])
    trace = solver.traces(*water(solver), [0])[0, 1]
    assert error(trace, green(np.hypot(20.45, 1.6))) < 0.025 < error(trace, green(np.hypot(21, 2)))


def test_the_error_falls_as_the_grid_is_refined():
    errors = []
    for fineness in 1, 2:
        solver = job([(5, 25), (55, 25)], fineness)
        errors.append(error(solver.traces(*water(solver), [0])[0, 1, ::fineness], green(50)))
    assert errors[0] < 0.025
    assert errors[1] < errors[0] / 4


def echo(fineness):
    """From an interface 20 mm below the source, and the Green's function of its mirror image."""
    solver = job([(30, 5)], fineness, steps=600)
    speeds, densities = water(solver)
    direct = solver.traces(speeds, densities)
    densities[25 * fineness :] = 1800
    # The interface lies half a cell before the first node of the second medium.
    return (solver.traces(speeds, densities) - direct)[0, 0, ::fineness], green(
        40 - 1 / fineness, 600
    )


def test_a_step_in_density_reflects_as_it_should_to_second_order():
    errors = [error(found, 0.8 / 2.8 * mirrored) for found, mirrored in map(echo, (1, 2))]
    assert errors[1] < 0.03
    assert errors[0] / errors[1] > 3.3


def test_bone_reflects_as_its_impedance_says():
    line = [(x, 5) for x in range(241)]
    solver = job([*line, *((x, 44.5) for x, _ in line)], 2, (50, 240), 500)
    speeds, densities = water(solver)
    direct = solver.traces(speeds, densities, [120])[0]
    speeds[50:], densities[50:] = 4000, 1800
    reflected = solver.traces(speeds, densities, [120])[0] - direct
    # Summed along a line, the receivers hear a plane wave.
    ratio = reflected[:241].sum(axis=0).max() / direct[241:].sum(axis=0).max()
    assert ratio == pytest.approx(0.655, rel=0.03)


def test_source_and_receiver_may_change_places():
    solver = job([(0, 0), (60, 50), (13.4, 0.3), (27, 24), (15.5, 22.2)])
    traces = solver.traces(*bone(solver))
    assert error(traces, traces.transpose(1, 0, 2)) < 1e-5


def test_the_gradient_matches_finite_differences():
    solver = job([(4, 0), (30.5, 0.2), (20, 50), (56, 50)])
    measured, start = solver.traces(*bone(solver)), np.mean([bone(solver), water(solver)], axis=0)
    y, x = np.indices(solver.grid.shape)
    bump = np.exp(-((x - 24) ** 2 + (y - 15) ** 2) / 30)
    gradients = solver.gradient(*start, lambda shot, traces: traces - measured[shot])
    for gradient, change in zip(gradients, np.eye(2)[..., None, None] * bump, strict=True):
        above, below = (
            np.sum((solver.traces(*(start + step * change)) - measured) ** 2, dtype=float) / 2
            for step in (10, -10)
        )
        assert np.sum(gradient * bump) == pytest.approx((above - below) / 20, rel=0.005)


def test_threads_and_the_choice_of_shots_change_no_trace():
    elements = [(4, 0), (30, 0), (20, 50)]
    one, three = job(elements, threads=1), job(elements, threads=3)
    np.testing.assert_array_equal(one.traces(*bone(one), [2, 0]), three.traces(*bone(one))[[2, 0]])


def test_what_the_grid_cannot_do_is_refused_with_the_value_that_would():
    with pytest.raises(InputError, match=r"unstable.*Use 144\.2 ns"):
        Grid((51, 61), MM, 1.5e-7, HERTZ, 4200)
    with pytest.raises(InputError, match=r"Element 2 is at \(61 mm.*0 to 60 mm"):
        job([(0, 0), (61, 0)])
    with pytest.raises(InputError, match=r"7\.5 cells a wavelength.*Use 0\.535\d mm.*107 kHz"):
        Grid((51, 61), MM, 1e-7, 2 * HERTZ, 4200).check(*water(job([(0, 0)])))
