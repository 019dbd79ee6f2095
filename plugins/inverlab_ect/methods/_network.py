"""The network of `net`, from log-ratios of capacitance to the logit of each pixel.

The sensor looks the same after a turn by one electrode, and in a mirror. Each frame is moved to one
standard pose, so that the layers learn one case in place of twice as many as there are electrodes.
"""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from inverlab.nn.blocks import ResidualMlp
from inverlab.nn.loop import Loss, noise_like, quick_dtype
from inverlab_ect.methods._harmonics import harmonics
from inverlab_ect.rig import Geometry

_PIXELS_A_STEP = 450


class Network(nn.Module):
    mean: Tensor
    whitening: Tensor
    pointer: Tensor
    orders: Tensor
    moves: Tensor
    basis: Tensor

    def __init__(self, geometry: Geometry, width: int, depth: int, modes: int) -> None:
        super().__init__()
        pairs, self.electrodes = geometry.pairs(), geometry.electrodes
        self.layers = ResidualMlp(len(pairs), width, depth, 2 * modes)
        nn.init.zeros_(self.layers.head.weight)
        nn.init.zeros_(self.layers.head.bias)
        self.register_buffer("mean", torch.zeros(len(pairs)))
        self.register_buffer("whitening", torch.eye(len(pairs)))
        index = np.zeros((self.electrodes,) * 2, int)
        index[*pairs.T] = index[*pairs.T[::-1]] = np.arange(len(pairs))
        # Pose 2n turns electrode n to the first place, and pose 2n - 1 mirrors that.
        poses = np.arange(2 * self.electrodes)[:, None, None]
        moved = ((poses + 1) // 2 + (-1) ** poses * pairs) % self.electrodes
        ends = np.exp(1j * geometry.pitch * pairs).sum(axis=1, keepdims=True)
        basis, orders, wavenumbers = harmonics(geometry, modes)
        basis = 3 * basis / (1 + wavenumbers[:, None, None] / 8)
        fixed = {
            "pointer": ends.view(float).astype(np.float32),
            "moves": index[moved[..., 0], moved[..., 1]],
            "orders": orders,
            "basis": basis.transpose(2, 1, 0).reshape(-1, 2 * modes).astype(np.float32),
        }
        for name, values in fixed.items():
            self.register_buffer(name, torch.tensor(values), persistent=False)

    def whiten(self, ratios: Tensor) -> Self:
        """Scale the inputs for such frames. Directions that are mostly noise stay a little weak."""
        posed = self.posed(ratios)[0].double()
        variances, directions = torch.linalg.eigh(torch.cov(posed.T))
        variances = variances.clamp(min=1e-10 * variances[-1].item())
        self.mean[:] = posed.mean(dim=0)
        self.whitening[:] = directions * variances**-0.4 / (variances**0.2).mean().sqrt()
        return self

    def posed(self, ratios: Tensor) -> tuple[Tensor, Tensor]:
        """Frames turned so that their readings lean towards the first electrode, and each pose."""
        x, y = (ratios @ self.pointer).T
        poses = (torch.atan2(y, x) * (self.electrodes / math.pi)).floor().long()
        poses %= 2 * self.electrodes
        return ratios.gather(1, self.moves[poses]), poses

    def coefficients(self, ratios: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
        """Of the logits, on `basis`. The layers compute in `dtype`."""
        ratios, poses = self.posed(ratios)
        inputs = (ratios - self.mean) @ self.whitening
        with torch.autocast(ratios.device.type, dtype, enabled=dtype != torch.float32):
            cosines, sines = self.layers(inputs.to(dtype)).float().chunk(2, dim=1)
        sines = sines * (1 - 2 * (poses % 2))[:, None]
        every = torch.arange(2 * self.electrodes, device=poses.device)
        phases = ((every + 1) // 2)[:, None] * self.orders * (2 * math.pi / self.electrodes)
        c, s = phases.cos()[poses], phases.sin()[poses]
        return torch.cat([cosines * c - sines * s, cosines * s + sines * c], dim=1)

    def forward(self, ratios: Tensor) -> Tensor:
        return (self.coefficients(ratios) @ self.basis.T).sigmoid_()


def cross_entropy(noise: float) -> Loss:
    """On log-ratios with fresh noise, and the pixels' filled shares in 255ths."""
    dtype = quick_dtype()

    def loss(network: Any, batch: Sequence[Tensor], generator: torch.Generator) -> Tensor:
        ratios, shares = batch
        # Neighbouring pixels say much the same, so each step looks at one in every few.
        stride = shares.shape[1] // _PIXELS_A_STEP | 1
        start = int(torch.randint(stride, (), generator=generator, device=ratios.device))
        true = shares[:, start::stride] / 255
        found = network.coefficients(ratios + noise * noise_like(ratios, generator), dtype)
        logits = found.to(dtype) @ network.basis[start::stride].to(dtype).T
        # A small object has few pixels to get wrong, and would otherwise count for little.
        filled = true.mean(dim=1, keepdim=True)
        weights = (filled * (1 - filled) + 0.03).rsqrt()
        return nn.functional.binary_cross_entropy_with_logits(logits.float(), true, weights)

    return loss
