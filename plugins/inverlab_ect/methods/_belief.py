"""Training of the deep belief network, by contrastive divergence and then on whole batches."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import count, islice, pairwise
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from inverlab.arrays import Floats
from inverlab.contracts import Weights
from inverlab.errors import InputError
from inverlab.nn.loop import best_device
from inverlab.progress import Progress

if TYPE_CHECKING:
    from inverlab_ect.methods.dbn import DbnOptions

_BATCH = 100
_GROW, _SHRINK = 1.1, 0.9
_GAIN_LIMITS = (0.05, 10.0)
_ROWS_IN_CACHE = 256
_LBFGS_MEMORY = 20
_ITERATIONS_AN_EPOCH = 10


class BeliefNetwork(nn.Module):
    """Logistic layers, after each input is scaled to zero mean and unit variance."""

    mean: Tensor
    scale: Tensor

    def __init__(self, sizes: Sequence[int]) -> None:
        super().__init__()
        self.hidden = nn.ModuleList(nn.Linear(a, b) for a, b in pairwise(sizes[:-1]))
        self.output = nn.Linear(*sizes[-2:])
        self.register_buffer("mean", torch.zeros(sizes[0]))
        self.register_buffer("scale", torch.ones(sizes[0]))

    def features(self, inputs: Tensor, layers: int | None = None) -> Tensor:
        values = (inputs - self.mean) / self.scale
        for layer in self.hidden[:layers]:
            values = layer(values).sigmoid()
        return values

    def forward(self, inputs: Tensor) -> Tensor:
        return self.output(self.features(inputs)).sigmoid()


def learn(
    training: Sequence[Floats],
    validation: Sequence[Floats],
    options: DbnOptions,
    seed: int,
    progress: Progress,
) -> Weights:
    """From inputs and images. The history has a point for every ten iterations."""
    device, epochs = best_device(), math.ceil(options.iterations / _ITERATIONS_AN_EPOCH)
    progress("Training dbn", 0, epochs)
    train_on, check_on = ([torch.tensor(a, device=device) for a in s] for s in (training, validation))
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        sizes = train_on[0].shape[1], *options.hidden, train_on[1].shape[1]
        network = BeliefNetwork(sizes).to(device)
    network.mean[:], network.scale[:] = train_on[0].mean(dim=0), train_on[0].std(dim=0) + 1e-6
    generator = torch.Generator(device).manual_seed(seed)
    with torch.no_grad():
        for depth, layer in enumerate(network.hidden):
            visible = network.features(train_on[0], depth)
            _pretrain(layer, visible, depth == 0, options, generator)
    history: dict[str, list[float]] = {"train": [], "validation": []}
    losses = _fine_tuning(network, lambda: _loss(network, *train_on, descend=True), options)
    for epoch, loss in enumerate(islice(losses, epochs), start=1):
        if not math.isfinite(loss):
            raise InputError("Training dbn diverged. Lower methods.dbn.rate.")
        history["train"].append(loss)
        history["validation"].append(_loss(network, *check_on, descend=False).item())
        progress("Training dbn", epoch, epochs)
    return Weights({name: t.cpu().numpy() for name, t in network.state_dict().items()}, history)


def _pretrain(
    layer: nn.Module, data: Tensor, gaussian: bool, options: DbnOptions, generator: torch.Generator
) -> None:
    """A restricted Boltzmann machine, by CD-k. Only the first has Gaussian visible units."""
    weight, bias = layer.parameters()
    offset = torch.zeros_like(data[0])
    parameters = weight, bias, offset
    gains, before = ([torch.full_like(p, fill) for p in parameters] for fill in (1, 0))
    # Gaussian units are unbounded, and diverge at the rate that suits the others.
    rate = options.pretraining_rate / (10 if gaussian else 1)
    for _ in range(options.pretraining):
        order = torch.randperm(len(data), generator=generator, device=data.device)
        for visible in data[order].split(_BATCH):
            hidden = dreamt_hidden = layer(visible).sigmoid()
            for _ in range(options.gibbs_steps):
                dreamt = torch.bernoulli(dreamt_hidden, generator=generator) @ weight + offset
                dreamt = dreamt if gaussian else dreamt.sigmoid()
                dreamt_hidden = layer(dreamt).sigmoid()
            changes = [
                (hidden.T @ visible - dreamt_hidden.T @ dreamt) / len(visible),
                (hidden - dreamt_hidden).mean(dim=0),
                (visible - dreamt).mean(dim=0),
            ]
            for parameter, gain, change, last in zip(parameters, gains, changes, before, strict=True):
                if options.adaptive:
                    gain.mul_(torch.where(change * last > 0, _GROW, _SHRINK)).clamp_(*_GAIN_LIMITS)
                parameter.addcmul_(gain, change, value=rate)
            before = changes


def _fine_tuning(
    network: nn.Module, closure: Callable[[], Tensor], options: DbnOptions
) -> Iterator[float]:
    """The training loss at the start of each epoch, once that epoch has run."""
    if options.fine_tuning == "descent":
        descent = torch.optim.SGD(network.parameters(), options.rate)
        while True:
            yield [float(descent.step(closure)) for _ in range(_ITERATIONS_AN_EPOCH)][0]
    lbfgs = torch.optim.LBFGS(
        network.parameters(),
        max_iter=_ITERATIONS_AN_EPOCH,
        max_eval=3 * _ITERATIONS_AN_EPOCH,
        history_size=_LBFGS_MEMORY,
        line_search_fn="strong_wolfe",
    )
    yield from (float(lbfgs.step(closure)) for _ in count())


def _loss(network: BeliefNetwork, inputs: Tensor, images: Tensor, descend: bool) -> Tensor:
    """Mean cross-entropy of an image. With `descend`, its gradient is left on the parameters.

    The last layer is nearly all the work, so it is done by hand, on rows that stay in cache.
    """
    network.zero_grad()
    features, (weight, bias) = network.features(inputs), network.output.parameters()
    with torch.no_grad():
        total = torch.zeros((), dtype=torch.float64, device=inputs.device)
        back, slopes = torch.empty_like(features), [torch.zeros_like(p) for p in (weight, bias)]
        for rows, true, out in zip(*(t.split(_ROWS_IN_CACHE) for t in (features, images, back)), strict=True):
            logits = torch.addmm(bias, rows, weight.T)
            total += nn.functional.binary_cross_entropy_with_logits(logits, true, reduction="sum")
            if descend:
                errors = logits.sigmoid_().sub_(true)
                torch.mm(errors, weight, out=out)
                slopes[0].addmm_(errors.T, rows)
                slopes[1] += errors.sum(dim=0)
    if descend:
        features.backward(back / len(inputs))
        weight.grad, bias.grad = (slope / len(inputs) for slope in slopes)
    return total / len(inputs)
