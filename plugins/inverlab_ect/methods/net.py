"""A residual network from log-ratios of capacitance to the chance that each pixel is filled."""

import numpy as np
from pydantic import Field

from inverlab import hookimpl
from inverlab.arrays import Floats
from inverlab.contracts import Examples, Method, Step, Weights
from inverlab.learning import Learning
from inverlab.progress import Progress
from inverlab_ect import physics
from inverlab_ect.images import from_fractions
from inverlab_ect.methods._examples import arrays
from inverlab_ect.rig import EctRig, Geometry

_WHITENING_FRAMES = 30_000


class NetOptions(Learning):
    """A residual network that uses the sensor's symmetry."""

    epochs: int = Field(26, ge=1, le=100_000)
    """Passes over the training set, each with fresh noise."""
    float32_epochs: int = Field(13, ge=1, le=100_000)
    """The most on a device with no bfloat16, where each takes over twice as long."""
    batch: int = Field(1024, ge=1, le=65_536)
    """Samples in each step."""
    rate: float = Field(0.01, gt=0, le=1)
    """The largest step."""
    decay: float = Field(0.05, ge=0, le=1)
    """Weight decay."""
    width: int = Field(256, ge=1, le=4096)
    """Units in each layer."""
    depth: int = Field(5, ge=1, le=32)
    """Residual blocks, of two layers each."""
    modes: int = Field(160, ge=1, le=1024)
    """Smooth functions, each with a cosine and a sine part, that make up the image's logits."""


@hookimpl
def method() -> Method:
    return Method("A residual network that uses the sensor's symmetry", NetOptions)


@hookimpl
def train(
    rig: EctRig, options: NetOptions, examples: Examples, seed: int, progress: Progress
) -> Weights:
    import torch

    from inverlab.nn.loop import fit, quick_dtype
    from inverlab_ect.methods._network import Network, cross_entropy

    if quick_dtype() == torch.float32:
        options = options.model_copy(update={"epochs": min(options.epochs, options.float32_epochs)})
    geometry = rig.geometry
    noise = np.hypot(max(rig.noise.level, physics.NOISE_FLOOR), rig.tolerances.gain)
    splits = arrays(geometry, examples, "train"), arrays(geometry, examples, "validation")
    training, validation = ((_log_ratios(geometry, frames), shares) for frames, shares in splits)
    sample = training[0][:_WHITENING_FRAMES]
    sample = sample + noise * np.random.default_rng(seed).standard_normal(sample.shape)
    return fit(
        lambda: Network(geometry, options.width, options.depth, options.modes).whiten(
            torch.tensor(sample, dtype=torch.float32)
        ),
        cross_entropy(float(noise)),
        training,
        validation,
        options,
        seed=seed,
        checkpoint=examples.checkpoint,
        progress=progress,
        label="Training net",
        orthogonal=True,
    )


@hookimpl
def reconstruct(rig: EctRig, options: NetOptions, model: Weights) -> Step:
    from inverlab.nn.loop import predictor
    from inverlab_ect.methods._network import Network

    network = Network(rig.geometry, options.width, options.depth, options.modes)
    predict = predictor(network, model.tensors)
    return lambda frames: from_fractions(
        rig, predict(_log_ratios(rig.geometry, frames["capacitance"].values))
    )


def _log_ratios(geometry: Geometry, frames: Floats) -> Floats:
    """ln(C / C_empty), in which noise that is a share of each capacitance is white."""
    ratios = frames / physics.references(geometry)[0]
    return np.log(np.clip(ratios, 0.01, 1e4)).astype(np.float32)
