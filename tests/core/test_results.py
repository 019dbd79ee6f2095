import json

import numpy as np
import pytest
import xarray as xr

import inverlab
from inverlab import InputError, verdict
from inverlab.simulation import add_noise, draw_scenes


@pytest.fixture
def frames(trained):
    scenes = draw_scenes(trained, "evaluation", range(4))
    return add_noise(trained, inverlab.simulate(trained, scenes), "evaluation", 0)


def test_the_emulated_bench_gives_back_its_scenes(trained, recording):
    result = inverlab.reconstruct(trained, recording)
    assert result["iou"].median() > 0.93
    assert (result["verdict"] == "consistent").all()
    assert {"boundary", "extents", "centre", "area", "net_boundary"} <= result.keys()
    numeric = [values for values in result.values() if values.dtype.kind == "f"]
    assert all("units" in values.attrs for values in numeric)
    trail = json.loads(result.attrs["metadata"])
    assert trail["recording_file"] == recording.name
    assert all(
        (trained.workspace / "models" / m["file"]).exists() for m in trail["models"].values()
    )


def test_a_frame_does_not_depend_on_its_neighbours(trained, frames):
    together = inverlab.reconstruct(trained, frames).isel(frame=[2])
    alone = inverlab.reconstruct(trained, frames.isel(frame=[2]))
    xr.testing.assert_allclose(alone["boundary"], together["boundary"], atol=1e-6)


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (np.conj, "does not agree"),
        (lambda field: 1000 * field, "measurement"),
        (lambda field: 0 * field, "zero throughout"),
        (lambda field: field * (np.arange(8) != 2), "Receiver 3 is dead"),
        (lambda field: np.where(np.arange(8) == 2, np.nan, field), "non-finite"),
    ],
)
def test_a_spoilt_frame_is_suspect_and_its_neighbours_are_not(trained, frames, spoil, reason):
    frames["field"].values[1] = spoil(frames["field"].values[1])
    result = inverlab.reconstruct(trained, frames)
    assert list(result["verdict"].values) == ["consistent", "suspect", "consistent", "consistent"]
    assert reason in result["reason"].values[1]


def test_an_image_that_cannot_be_simulated_again_is_unchecked(trained, frames):
    assert (inverlab.reconstruct(trained, frames, "sampling")["verdict"] == "unchecked").all()


def test_the_threshold_gives_its_stated_false_alarm_rate():
    rng = np.random.default_rng(0)
    exceeded = np.mean([1 - verdict.threshold(rng.random(399)) for _ in range(2000)])
    assert exceeded == pytest.approx(verdict.FALSE_ALARMS / 2, rel=0.1)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda f: f.assign_coords(frequency=f["frequency"] / 1e9), "frames have frequency"),
        (lambda f: f.isel(receiver=slice(7)), "7 values along receiver"),
        (lambda f: f.rename(field="u"), "no variable 'field'"),
        (lambda f: abs(f), "must be complex"),
    ],
)
def test_frames_of_another_rig_are_refused(trained, frames, spoil, message):
    with pytest.raises(InputError, match=message):
        inverlab.reconstruct(trained, spoil(frames))


def test_evaluate_ranks_the_methods_on_fresh_scenes(trained):
    figures = inverlab.evaluate(trained, samples=60)
    assert list(figures["algorithm"].values) == ["sampling", "net", "rnn", "newton"]
    overlap = figures["iou"].median("frame")
    assert (
        overlap.sel(algorithm="newton")
        > overlap.sel(algorithm="net")
        > overlap.sel(algorithm="rnn")
    )
    assert json.loads(figures.attrs["metadata"])["methods"]["newton"]["false_alarms"] <= 0.05
