"""L-BFGS whose first guess at the inverse Hessian is given, and may change as it goes.

torch's always starts from a multiple of the identity, and then stalls in stacked logistic layers.
"""

from collections import deque
from collections.abc import Callable

import torch
from torch import Tensor

_MEMORY = 15
_HALVINGS = 12
_ENOUGH = 1e-4


class Lbfgs:
    def __init__(self, cost: Callable[[Tensor], tuple[float, Tensor]], start: Tensor) -> None:
        """`cost` gives the value and the gradient at a point."""
        self._cost, self.point = cost, start
        self.value, self._gradient = cost(start)
        self._memory = deque[tuple[Tensor, Tensor, Tensor]](maxlen=_MEMORY)

    def step(self, guess: Callable[[Tensor], Tensor]) -> None:
        """One iteration, by the two-loop recursion and a search that halves the step."""
        direction, shares = -self._gradient, []
        for move, change, curvature in reversed(self._memory):
            shares.append(move @ direction / curvature)
            direction.addcmul_(change, -shares[-1])
        direction = guess(direction)
        if self._memory:
            _, change, curvature = self._memory[-1]
            direction *= curvature / (change @ guess(change))
        for (move, change, curvature), share in zip(self._memory, reversed(shares), strict=True):
            direction.addcmul_(move, share - change @ direction / curvature)
        for _ in range(_HALVINGS):
            value, gradient = self._cost(self.point + direction)
            if value <= self.value + _ENOUGH * float(direction @ self._gradient):
                change = gradient - self._gradient
                if (curvature := torch.dot(direction, change)) > 0:
                    self._memory.append((direction, change, curvature))
                self.point, self.value, self._gradient = self.point + direction, value, gradient
                return
            direction /= 2
        self._memory.clear()
