"""The torch side of `rnn` and `net`, kept apart so that reading a rig does not import torch."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from inverlab.arrays import Floats
from inverlab.nn.blocks import ResidualMlp
from inverlab.nn.loop import Loss, best_device, noise_like
from inverlab_scattering.obstacle.methods._features import Projection


class GatedCell(nn.Module):
    """z = σ(W_zh h + W_zx x + b_z), then
    h ← (1 - z) h + z tanh(W_rh h + W_rx x + b_r) tanh(W_h h + b_h).

    The output is linear in the last h.
    """

    def __init__(self, inputs: int, units: int, outputs: int) -> None:
        super().__init__()
        self.from_input = nn.Linear(inputs, 2 * units, bias=False)
        self.from_state = nn.Linear(units, 3 * units)
        self.head = nn.Linear(units, outputs)
        with torch.no_grad():
            gate, _, carry = self.from_state.bias.chunk(3)
            # From h = 0 the update is proportional to tanh(b_h), so b_h must not start near zero.
            carry.fill_(1.0)
            # Gates that start mostly shut remember the first receivers until the last.
            gate.uniform_(-4.0, 0.0)

    def forward(self, sequences: Tensor) -> Tensor:
        state = sequences.new_zeros(len(sequences), self.head.in_features)
        for driven in self.from_input(sequences.flatten(2).transpose(0, 1)).unbind():
            gate, reset, carry = self.from_state(state).chunk(3, dim=1)
            gate_input, reset_input = driven.chunk(2, dim=1)
            update = torch.tanh(reset + reset_input) * torch.tanh(carry)
            state = torch.lerp(state, update, torch.sigmoid(gate + gate_input))
        return self.head(state)


def cell_loss(measured: Floats, max_noise: float) -> Loss:
    """Mean squared error of the coefficients, under noise of a random level."""
    mask = torch.tensor(measured, device=best_device())

    def loss(network: nn.Module, batch: Sequence[Tensor], generator: torch.Generator) -> Tensor:
        sequences, targets = batch
        power = sequences.square().sum((1, 3), keepdim=True) / mask.sum((0, 2), keepdim=True)
        levels = torch.empty_like(power[:, :, :1]).uniform_(0, max_noise, generator=generator)
        noise = levels * power.sqrt() * mask * noise_like(sequences, generator)
        return nn.functional.mse_loss(network(sequences + noise), targets)

    return loss


class CurveNet(nn.Module):
    """Fourier coefficients as a learned size times a learned shape."""

    def __init__(self, inputs: int, width: int, depth: int, order: int) -> None:
        super().__init__()
        self.body = ResidualMlp(inputs, width, depth, 4 * order + 3)
        self.circle: Tensor
        self.register_buffer("circle", torch.eye(4 * order + 2)[2 * order + 2])
        nn.init.zeros_(self.body.head.weight)
        nn.init.zeros_(self.body.head.bias)

    def forward(self, features: Tensor) -> Tensor:
        output = self.body(features)
        return (self.circle + output[:, 1:] / 8) * torch.exp(output[:, :1].clamp(-16, 16) / 4)


def curve_loss(project: Projection, values: int, max_noise: float) -> Loss:
    """RMS distance between the curves over the true radius, under noise of a random level.

    `values` is the number of complex values measured at each frequency.
    """
    mean, scale = (
        torch.tensor(each, dtype=torch.float32, device=best_device())
        for each in (project.mean, project.scale)
    )
    count = project.directions.shape[1]

    def loss(network: nn.Module, batch: Sequence[Tensor], generator: torch.Generator) -> Tensor:
        features, targets = batch
        levels = torch.empty_like(features[:, :1]).uniform_(0, max_noise, generator=generator)
        rows, noise = features * scale + mean, levels / 2**0.5 * noise_like(features, generator)
        # White noise stays white on the components. It also adds to the RMS that they are over.
        growth = (1 + levels**2).sqrt()
        rows[:, :count] = (rows[:, :count] + noise[:, :count]) / growth
        rows[:, count:-2] += growth.log() + noise[:, count:-2] / values**0.5
        errors = torch.linalg.vector_norm(network((rows - mean) / scale) - targets, dim=1)
        return (errors / targets[:, targets.shape[1] // 2 + 1]).mean()

    return loss
