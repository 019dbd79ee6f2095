import numpy as np
import pytest
from scipy.constants import epsilon_0

import inverlab
from inverlab import InputError
from inverlab_ect import scenes as families
from inverlab_ect.images import pixel_grid
from inverlab_ect.score import derive
from inverlab_ect.sensor import sensitivity_maps, sensor

EXACT = [
    [33.05581, 0.88462, 0.36955, 0.22037, 0.15706, 0.12631, 0.11170, 0.10734],
    [41.32191, 3.56098, 1.53637, 0.92137, 0.65813, 0.52983, 0.46877, 0.45054],
    [32.86882, 0.80056, 0.37273, 0.27592, 0.23961, 0.22187, 0.21302, 0.21029],
]


def nothing(z):
    return abs(z) < 0


def drop(z):
    return abs(z - 0.4 - 0.3j) < 0.3


def farads(rig, scenes, fidelity="truth"):
    return inverlab.simulate(rig, scenes, fidelity)["capacitance"].values


@pytest.mark.parametrize(("fidelity", "error"), [("truth", 0.005), ("fast", 0.025)])
def test_every_pair_matches_the_exact_table(make, scenes, fidelity, error):
    three = scenes(nothing, lambda z: abs(z) < 2, lambda z: abs(z) < 0.5)
    frames = inverlab.simulate(make(), three, fidelity)
    apart = (frames["second_electrode"] - frames["first_electrode"]).values
    exact = np.array(EXACT)[:, np.minimum(apart, 16 - apart) - 1] * 1e-13
    np.testing.assert_allclose(frames["capacitance"], exact, rtol=error)


@pytest.mark.parametrize("count", [4, 8, 16])
def test_cross_capacitances_of_a_uniform_disc_match_the_closed_form(make, scenes, count):
    pitch = 2 * np.pi / count
    closed = {"electrode_width": 0.999 * pitch, "pipe_permittivity": 1, "shield_radius": 0.0531}
    rig = make(geometry={"electrodes": count, "length": 1.0} | closed)
    phi, a = pitch * np.arange(2, count - 1), pitch
    ratio = np.sin(phi / 2) ** 2 / (np.sin((phi - a) / 2) * np.sin((phi + a) / 2))
    found = farads(rig, scenes(nothing))[0, 1 : count - 2]
    np.testing.assert_allclose(found, epsilon_0 / np.pi * np.log(ratio), rtol=0.002)
    if count == 4:
        assert found[0] == pytest.approx(1.953549e-12, rel=0.002)  # Thompson and Lampard


def test_capacitance_follows_the_length_and_not_the_scale(make, scenes):
    radii = {"bore_radius": 0.1, "pipe_radius": 0.106, "shield_radius": 0.126, "length": 0.3}
    larger = farads(make(geometry=radii), scenes(drop, radius=0.1))
    np.testing.assert_allclose(larger, 3 * farads(make(), scenes(drop)), rtol=1e-6)


def test_guards_screen_neighbours_more_the_deeper_they_reach(make, scenes):
    settings = [{}, *({"guard_radius": radius} for radius in (0.058, 0.053, 0.051))]
    adjacent = [farads(make(geometry=each), scenes(nothing))[0, 0] for each in settings]
    assert (np.diff(adjacent) < 0).all()
    assert adjacent[-1] < adjacent[0] / 2


def test_numbering_and_first_angle_move_the_electrodes(make, scenes):
    moved = make(geometry={"numbering": "clockwise", "first_angle": "90 deg"})
    wanted = farads(make(), scenes(lambda z: drop(1j * z.conj())))
    np.testing.assert_allclose(farads(moved, scenes(drop)), wanted, rtol=1e-3)
    assert not np.allclose(farads(make(), scenes(drop)), wanted, rtol=0.05, atol=0)


def test_scenes_may_have_any_spacing_and_direction(make, scenes):
    rig, fine = make(), scenes(drop, side=700)
    turned = fine.isel(y=slice(None, None, -3), x=slice(None, None, 2)).transpose("x", "y", "frame")
    np.testing.assert_allclose(farads(rig, turned), farads(rig, fine), rtol=0.005)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda s: s.assign_coords(x=s.x * 1000, y=s.y * 1000), "unit must be m"),
        (lambda s: s.isel(x=slice(100)), "must cover"),
        (lambda s: s.drop_vars("y"), "coordinate y"),
        (lambda s: s - 1, "relative"),
        (lambda s: s.where(abs(s.x) > 0.001), "missing"),
        (lambda s: s.where(abs(s.x) > 0.001, np.inf), "infinite"),
    ],
)
def test_a_bad_scene_is_refused(make, scenes, spoil, cause):
    with pytest.raises(InputError, match=cause):
        inverlab.simulate(make(), spoil(scenes(drop)))


@pytest.mark.parametrize(
    "geometry",
    [{"bore_radius": 0.06}, {"electrode_width": 18}, {"length": 100}, {"full_permittivity": 1}],
)
def test_a_sensor_that_cannot_be_built_is_refused(make, geometry):
    with pytest.raises(InputError, match=r"radius|width|length|permittivity"):
        make(geometry=geometry)


def test_sensitivity_maps_are_the_derivative_by_each_pixel(make):
    geometry = make().geometry
    grid, maps = pixel_grid(geometry), sensitivity_maps(geometry)
    change = np.random.default_rng(0).random(maps.shape[1:])
    images = 1 + 1e-5 * np.array([change, -change])
    above, below = sensor(geometry, "inversion").capacitances(grid, images)
    np.testing.assert_allclose(np.nansum(maps * change, (1, 2)), (above - below) / 2e-5, rtol=1e-4)


def test_the_published_image_has_3228_pixels(make):
    assert pixel_grid(make(geometry={"pixels": 64}).geometry).inside.sum() == 3228


@pytest.mark.parametrize("name", families.PUBLISHED)
def test_each_published_pattern_is_named(make, name):
    rig, rng = make(geometry={"pixels": 64}), np.random.default_rng(0)
    drawn = (families.PUBLISHED[name](families.canvas_for(64), rng) for _ in range(50))
    patterns = derive(rig, families.painted(rig, drawn, 50))["flow_pattern"].values
    assert np.mean(patterns == name) >= 0.85  # Bubbles that touch are one.


def test_filled_fraction_is_the_share_of_the_bore(make, scenes):
    found = derive(make(), scenes(nothing, drop, lambda z: z.imag < 0, lambda z: abs(z) < 2))
    np.testing.assert_allclose(found["filled_fraction"], [0, 0.09, 0.5, 1], atol=0.004)
    assert list(found["flow_pattern"].values) == ["empty", "one bubble", "stratified", "full"]
