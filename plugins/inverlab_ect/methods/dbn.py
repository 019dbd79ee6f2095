"""The published deep belief network: Boltzmann machines, stacked and then fine-tuned."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from inverlab import hookimpl
from inverlab.arrays import Floats
from inverlab.contracts import Examples, Method, Split, Step, Weights
from inverlab.progress import Progress
from inverlab.sections import Section
from inverlab_ect import physics
from inverlab_ect.images import from_fractions, pixel_grid
from inverlab_ect.methods._examples import arrays
from inverlab_ect.methods._linear import normalised
from inverlab_ect.rig import EctRig


class DbnOptions(Section):
    """The published deep belief network. The plain one has adaptive = false and "descent"."""

    hidden: tuple[Annotated[int, Field(ge=1, le=4096)], ...] = Field(
        (100, 50, 300), min_length=1, max_length=16
    )
    """Units in each hidden layer."""
    samples: int = Field(7500, ge=10, le=100_000)
    """The most training scenes that it uses. Fine-tuning takes all of them in every step."""
    pretraining: int = Field(10, ge=0, le=10_000)
    """Passes of contrastive divergence for each layer."""
    gibbs_steps: int = Field(1, ge=1, le=100)
    """The k of CD-k."""
    pretraining_rate: float = Field(0.05, gt=0, le=10)
    """The step of contrastive divergence, or its first step if it is adaptive."""
    adaptive: bool = True
    """A weight's step grows while its updates agree in sign, and shrinks when they do not."""
    fine_tuning: Literal["lbfgs", "descent"] = "lbfgs"
    """Quasi-Newton "lbfgs", or steepest "descent" with a fixed step."""
    iterations: int = Field(200, ge=1, le=1_000_000)
    """Of fine-tuning."""
    decay: float = Field(2e-4, ge=0, le=1)
    """Weight decay."""
    rate: float = Field(0.1, gt=0, le=1000)
    """The fixed step of "descent"."""


@hookimpl
def method() -> Method:
    return Method("The published deep belief network", DbnOptions)


@hookimpl
def train(
    rig: EctRig, options: DbnOptions, examples: Examples, seed: int, progress: Progress
) -> Weights:
    from inverlab_ect.methods._belief import learn

    rng = np.random.default_rng(seed)

    def noisy(split: Split, most: int) -> tuple[Floats, Floats]:
        frames, shares = arrays(rig.geometry, examples, split, most)
        if rig.noise.level:
            frames = np.array([physics.disturb(rig, frame, rng) for frame in frames])
        return normalised(rig.geometry, frames, "parallel"), shares / np.float32(255)

    training, validation = (
        noisy("train", options.samples),
        noisy("validation", options.samples // 9),
    )
    return learn(training, validation, options, seed, progress)


@hookimpl
def reconstruct(rig: EctRig, options: DbnOptions, model: Weights) -> Step:
    from inverlab.nn.loop import predictor
    from inverlab_ect.methods._belief import BeliefNetwork

    geometry = rig.geometry
    sizes = len(geometry.pairs()), *options.hidden, len(pixel_grid(geometry).points)
    predict = predictor(BeliefNetwork(sizes), model.tensors)
    return lambda frames: from_fractions(
        rig, predict(normalised(geometry, frames["capacitance"].values, "parallel"))
    )
