"""Muon: momentum whose steps are made orthogonal, so that every direction of a layer learns.

torch has one too, but only in bfloat16, which is many times slower on CPUs that lack it.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.9
_QUINTIC = (3.4445, -4.7750, 2.0315)
"""x ← ax + bx³ + cx⁵ takes any singular value near to 1 in a few steps."""
_STEPS = 4


class Muon(torch.optim.Optimizer):
    """For matrices and convolutions. As with Adam, a step's RMS is about a fifth of `lr`."""

    def __init__(
        self, matrices: Iterable[Tensor], lr: float, decay: float, dtype: torch.dtype
    ) -> None:
        super().__init__(matrices, {"lr": lr, "decay": decay})
        self._dtype = dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,), (a, b, c) = self.param_groups, _QUINTIC
        for matrix in group["params"]:
            if not (state := self.state[matrix]):
                state["momentum"] = torch.zeros_like(matrix)
            momentum = state["momentum"].lerp_(matrix.grad, 1 - _MOMENTUM)
            x = matrix.grad.lerp_(momentum, _MOMENTUM).flatten(1)
            tall = x.shape[0] > x.shape[1]
            x = (x.T if tall else x).div(x.norm() + 1e-20).to(self._dtype)
            for _ in range(_STEPS):
                gram = x @ x.T
                x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
            matrix.mul_(1 - group["lr"] * group["decay"])
            matrix.add_(
                (x.T if tall else x).reshape(matrix.shape),
                alpha=-0.2 * group["lr"] * max(x.shape) ** 0.5,
            )
