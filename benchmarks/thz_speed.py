"""`omp` against scikit-learn, `tv` against pyproximal, and a scan against scikit-rf and QCoDeS.

Solvers run on one core, on 50 frames. pyproximal gets them as one batch, in single precision, with
the best of several step ratios, and stops as soon as it is as near the optimum as our default is.
Needs the `benchmarks` extra.
"""

import json
import socket
import subprocess
import time
from collections.abc import Callable
from contextlib import ExitStack, closing

import numpy as np
import pylops
import pyproximal
from common import COMMAND, Targets, fastest, workspace
from sklearn.linear_model import orthogonal_mp_gram
from threadpoolctl import threadpool_limits

import inverlab
from inverlab import plugins
from inverlab.contracts import Weights
from inverlab.progress import silent
from inverlab.simulation import draw_scenes
from inverlab_instruments.coded_aperture.patterns import encode
from inverlab_thz import codes, physics
from inverlab_thz.methods._linear import Problem

FRAMES = 50


def apart(found: np.ndarray, wanted: np.ndarray) -> float:
    return float(np.linalg.norm(found.ravel() - wanted.ravel()) / np.linalg.norm(wanted))


def primal_dual(matrix: np.ndarray, y: np.ndarray, weight: float, ratio: float) -> Callable:
    """Gives the images after a number of steps, or fewer if `enough` says so."""
    fit = pylops.MatrixMult(matrix, otherdims=FRAMES, dtype="float32")
    slopes = [
        pylops.FirstDerivative((32, 32, FRAMES), axis, kind="forward", dtype="float32")
        for axis in (0, 1)
    ]
    both, data = pylops.VStack([fit, *slopes]), y.T.ravel()
    terms = [pyproximal.L2(b=data), pyproximal.L21(ndim=2, sigma=weight)]
    dual = pyproximal.VStack(terms, nn=[data.size, 2 * fit.shape[1]])
    size = np.sqrt(np.linalg.norm(matrix, 2) ** 2 + 8)

    def solve(steps: int, callback: Callable | None = None) -> np.ndarray:
        start, positive = np.zeros(fit.shape[1], np.float32), pyproximal.Box(lower=0)
        return pyproximal.optimization.primaldual.PrimalDual(
            positive,
            dual,
            both,
            start,
            ratio / size,
            1 / ratio / size,
            niter=steps,
            callback=callback,
        )

    return solve


def solvers(targets: Targets) -> None:
    rig = workspace("thz-speed", "thz")
    frames = inverlab.simulate(rig, draw_scenes(rig, "test", range(FRAMES)))
    rng, problem = np.random.default_rng(0), Problem(rig)
    frames["echo"].values = physics.with_noise(frames["echo"].values, physics.snr(rig), rng)
    y, factor = problem.echoes(frames)
    y, matrix = y.reshape(FRAMES, -1).view(np.float32), problem.stacked("the peers")

    def ours(method: str, **options: object) -> tuple[np.ndarray, float]:
        plugin = plugins.method("thz", method)
        chosen = plugin.spec.options(align=False, **options)
        step = plugin.reconstruct(rig, chosen, Weights(), silent)
        return step(frames)["reflectivity"].values / factor, fastest(lambda: step(frames), 3)

    found, seconds = ours("omp")
    norms = np.linalg.norm(matrix.astype(float), axis=0)
    gram = (unit := matrix / norms).T @ unit

    def peer() -> np.ndarray:
        return orthogonal_mp_gram(gram, unit.T @ y.T, n_nonzero_coefs=80).T / norms

    theirs = fastest(peer, 3)
    print(f"omp: {1e3 * seconds:.0f} ms; scikit-learn {1e3 * theirs:.0f} ms")
    targets.at_most("omp's difference from scikit-learn", apart(found, peer()), 1e-4)
    targets.at_least("omp's speed over scikit-learn's", theirs / seconds, 4)

    (found, seconds), (optimum, _) = ours("tv"), ours("tv", steps=1500)
    error, optimum = apart(found, optimum), np.moveaxis(optimum, 0, -1)
    trials = []
    for ratio in 0.5, 1, 2, 4:
        solve, errors = primal_dual(matrix, y, 0.7 * problem.deviation, ratio), []
        solve(600, lambda x, errors=errors: errors.append(apart(x, optimum)))
        trials.append((np.argmax(np.append(errors, 0) <= error) + 1, errors[-1], solve))
    steps, closest, solve = min(trials, key=lambda trial: trial[:2])
    theirs = fastest(lambda: solve(steps), 3)
    print(f"tv: {1e3 * seconds:.0f} ms, {error:.2%} from the optimum")
    print(f"pyproximal: {1e3 * theirs:.0f} ms for {steps} steps")
    targets.at_most("tv's difference from pyproximal, both converged", closest, 0.01)
    targets.at_least("tv's speed over pyproximal's", theirs / seconds, 4)


def by_hand(rig: object, addresses: dict[str, str], sweep: Callable[[], object]) -> float:
    """The same scan, with the same waits, around another library's sweep."""
    with ExitStack() as stack:
        aperture, switch = (
            stack.enter_context(
                socket.create_connection(("127.0.0.1", int(port))).makefile("rwb", 0)
            )
            for port in (addresses[role].rpartition(":")[2] for role in ("aperture", "switch"))
        )
        switch.readline()
        began = time.perf_counter()
        for receiver in range(1, 5):
            switch.write(b"SP4TA:STATE:%d\r\n" % receiver)
            switch.readline()
            time.sleep(rig.instruments.switch.settling)
            for pattern in codes.states(rig.geometry):
                aperture.write(f"!0x{encode(pattern, 1)}\n".encode())
                aperture.readline()
                time.sleep(rig.instruments.aperture.settling)
                sweep()
        return time.perf_counter() - began


def scans(targets: Targets) -> None:
    import skrf
    from qcodes.instrument_drivers.Keysight.N52xx import KeysightPNABase
    from skrf.vi.vna.keysight import PNA

    few = {"geometry.codes.count": 16, "calibration": {"background": False, "plate": False}}
    rig = workspace("thz-speed", "thz", None, few)
    with subprocess.Popen([*COMMAND, "emulate", rig.workspace], stdout=subprocess.PIPE) as bench:
        try:
            addresses = json.loads(bench.stdout.readline())["addresses"]
            wired = {f"instruments.{role}.address": address for role, address in addresses.items()}
            with inverlab.session(workspace("thz-speed", "thz", None, few | wired)) as session:
                ours = fastest(session.acquire, 3)
            pna = PNA(addresses["vna"])
            with closing(pna._resource):
                pna.timeout, pna.ch1.frequency = 10_000, skrf.Frequency(340, 340, 1, "GHz")
                pna.query_format = skrf.vi.vna.ValuesFormat.BINARY_64
                pna.write("OUTP 1;:SENS1:SWE:MODE HOLD")

                def lean() -> object:
                    pna.write("SENS1:SWE:MODE SING")
                    pna.wait_for_complete()
                    return pna.ch1.active_trace_sdata

                times = {"scikit-rf": by_hand(rig, addresses, lean)}
            base = KeysightPNABase("pna", addresses["vna"], 1e7, 5e11, -90, 13, 4, visalib="@py")
            with closing(base):
                times["QCoDeS"] = by_hand(rig, addresses, base.polar)
        finally:
            bench.kill()
    print(f"A scan of 64 sweeps: {ours:.2f} s;", *(f"{k} {v:.2f} s;" for k, v in times.items()))
    targets.at_most("a scan's time over the faster peer's", ours / min(times.values()), 0.5)


if __name__ == "__main__":
    results = Targets()
    with threadpool_limits(1):
        solvers(results)
    scans(results)
    results.finish()
