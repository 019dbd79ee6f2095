"""The capacitance solver against scikit-fem with SuperLU, and its Jacobian against pyEIT's.

Each runs on one core. The peer gets the fastest of its meshes that is within 0.5% of the exact
table. Our time is that of `inverlab.simulate`, from images. Needs the `benchmarks` extra.
"""

from itertools import product

import numpy as np
import pyeit.eit.fem
import pyeit.eit.protocol
import pyeit.mesh
from common import Targets, fastest, workspace
from ect_peer import FILLED, Peer, worst_error
from threadpoolctl import threadpool_limits

import inverlab
from inverlab.simulation import draw_scenes
from inverlab_ect.images import at_pixels, pixel_grid
from inverlab_ect.scenes import canvas_for, painted
from inverlab_ect.sensor import sensor


def main() -> None:
    targets, rig = Targets(), workspace("ect-solver", "ect")
    canvas = canvas_for(rig.geometry.pixels)
    table = painted(rig, (filled(canvas.x + 1j * canvas.y) for filled in FILLED.values()), 3)
    error = worst_error(inverlab.simulate(rig, table)["capacitance"].values)
    targets.at_most("worst error against the exact table, %", 100 * error, 0.5)

    peers = []
    for spacing, refinements in product([1 / 12, 1 / 16, 1 / 24], range(5, 11)):
        peer = Peer(spacing, refinements)
        theirs = worst_error(np.array([peer(filled(peer.points)) for filled in FILLED.values()]))
        if theirs <= 0.005:
            peers.append((fastest(lambda p=peer: p(p.points.real > 0), 3), theirs, peer.triangles))
    seconds, theirs, triangles = min(peers)
    scenes = draw_scenes(rig, "test", range(256))
    ours = fastest(lambda: inverlab.simulate(rig, scenes), 5) / 256
    print(f"scikit-fem: {1 / seconds:.1f} scenes/s, error {theirs:.2%}, {triangles:,} triangles")
    print(f"inverlab: {1 / ours:,.0f} scenes/s, error {error:.2%}")
    targets.at_least("scenes a second, over scikit-fem's", seconds / ours, 30)

    model = sensor(rig.geometry, "inversion")
    image = pixel_grid(rig.geometry).spread(at_pixels(rig.geometry, scenes.isel(frame=[0])))
    ours = fastest(lambda: model.sensitivity(model.linearised(image)[1][0]), 5)
    mesh = pyeit.mesh.create(16, h0=0.06)
    forward = pyeit.eit.fem.EITForward(mesh, pyeit.eit.protocol.create(16))
    seconds = fastest(forward.compute_jac, 3)
    print(f"pyEIT: {seconds:.2f} s for 208 rows on {len(mesh.element):,} triangles")
    print(
        f"inverlab: {1e3 * ours:.1f} ms for 120 rows on {len(model.solver.triangles):,} triangles"
    )
    targets.at_least("Jacobian rows a second, over pyEIT's", seconds / 208 / (ours / 120), 10)
    targets.finish()


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
