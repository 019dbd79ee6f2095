"""Cores used and peak memory of `inverlab generate`, at the usual size and at ten times that."""

import shutil

import joblib
from common import OUT, Targets, measured, workspace


def main() -> None:
    costs = []
    for samples in 20_000, 200_000:
        shutil.rmtree(OUT / "generation", ignore_errors=True)
        rig = workspace("generation", "obstacle")
        costs.append(cost := measured("generate", rig.workspace, "--samples", samples))
        print(f"{samples:,} samples: {cost}")
    shutil.rmtree(OUT / "generation")
    targets = Targets()
    targets.at_least(
        "share of the cores used", costs[1].cpu / costs[1].wall / joblib.cpu_count(), 0.85
    )
    targets.at_most("growth of peak memory", costs[1].peak / costs[0].peak, 1.15)
    targets.finish()


if __name__ == "__main__":
    main()
