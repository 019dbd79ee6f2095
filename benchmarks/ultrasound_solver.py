"""The acoustic solver against Deepwave, at equal order, on one core and on two.

Needs the `benchmarks` extra.
"""

from functools import partial

import deepwave
import numpy as np
import torch
from common import Targets, fastest

from inverlab_ultrasound.acoustics import Acoustics, ricker
from inverlab_ultrasound.grids import Grid

ELEMENTS = np.array([(2e-3 * i, y) for y in (0, 0.05) for i in range(31)])
JOBS = {"reference job": (1, range(62), 4, 6), "4x finer grid": (4, (10, 45), 2, 2)}
"""Fineness, shots, and the least ratios for the forward run and the gradient."""


def bone(grid: Grid) -> np.ndarray:
    y, x = np.indices(grid.shape) * grid.spacing
    tissue = np.digitize(np.hypot(x - 0.03, 1.2 * (y - 0.025)), [0.009, 0.014])
    return np.array([[1450.0, 4000, 1500], [950, 1800, 1000]])[:, tissue]


def peer(grid: Grid, pulse: np.ndarray, shots: list[int], gradient: bool) -> np.ndarray:
    """Its gradient keeps ten snapshots a period, as ours does."""
    speed, density = (
        torch.tensor(m, dtype=torch.float32).requires_grad_(gradient) for m in bone(grid)
    )
    nodes = torch.tensor(np.round(ELEMENTS[:, ::-1] / grid.spacing).astype(int))
    traces = deepwave.acoustic(
        speed,
        density,
        grid.spacing,
        grid.time_step,
        source_amplitudes_volume_rate=torch.tensor(pulse).float().expand(len(shots), 1, -1),
        source_locations_volume_rate=nodes[shots, None],
        receiver_locations_p=nodes.expand(len(shots), -1, -1),
        accuracy=4,
        pml_width=grid.layer,
        pml_freq=grid.frequency,
        max_vel=grid.fastest,
        model_gradient_sampling_interval=round(0.1 / grid.frequency / grid.time_step),
    ).receivers["p"]
    if gradient:
        (traces.square().sum() / 2).backward()
    return traces.detach().numpy()


def main() -> None:
    targets = Targets()
    for name, (fineness, shots, *least) in JOBS.items():
        grid = Grid(
            (50 * fineness + 1, 60 * fineness + 1), 1e-3 / fineness, 1e-7 / fineness, 1e5, 4200
        )
        pulse, model, shots = ricker(1e5, grid.time_step, 800 * fineness), bone(grid), list(shots)
        for threads in 1, 2:
            torch.set_num_threads(threads)
            solver = Acoustics(grid, ELEMENTS, pulse, threads)
            runs = {
                "forward": partial(solver.traces, *model, shots),
                "gradient": partial(solver.gradient, *model, lambda shot, traces: traces, shots),
            }
            for (kind, run), ratio in zip(runs.items(), least, strict=True):
                ours = fastest(run, 5)
                theirs = fastest(partial(peer, grid, pulse, shots, kind == "gradient"), 3)
                label = f"{name}, {kind}, {threads} core ({ours:.3f} s; Deepwave {theirs:.3f} s)"
                targets.at_least(label, theirs / ours, ratio)
        wanted = peer(grid, pulse, shots, False)
        apart = np.linalg.norm(runs["forward"]() - wanted) / np.linalg.norm(wanted)
        targets.at_most(f"{name}, difference from Deepwave's traces", float(apart), 1e-4)
    targets.finish()


if __name__ == "__main__":
    main()
