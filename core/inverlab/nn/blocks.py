"""Networks that suit any modality."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn


class ResidualMlp(nn.Module):
    """h = W x, then `depth` times h += W₂ silu(W₁ norm(h)), then a linear head."""

    def __init__(self, inputs: int, width: int, depth: int, outputs: int) -> None:
        super().__init__()
        self.stem = nn.Linear(inputs, width)
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.LayerNorm(width), nn.Linear(width, width), nn.SiLU(), nn.Linear(width, width)
            )
            for _ in range(depth)
        )
        self.head = nn.Linear(width, outputs)

    def forward(self, x: Tensor) -> Tensor:
        hidden = self.stem(x)
        for block in self.blocks:
            hidden = hidden + block(hidden)
        return self.head(hidden)


class UNet(nn.Module):
    """An encoder-decoder with skip connections, for images of one `shape` (y, x).

    Each level halves the size and has `widths` channels. `fold` first turns that many pixels a side
    into channels, which a CPU convolves much faster. A learned map tells it where each pixel is.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        widths: Sequence[int],
        shape: tuple[int, int],
        fold: int = 1,
    ) -> None:
        super().__init__()
        self._fold, unit = fold, fold * 2 ** (len(widths) - 1)
        self._padding = 0, -shape[1] % unit, 0, -shape[0] % unit
        self.stem = nn.Conv2d(inputs * fold**2, widths[0], 3, padding=1)
        self.places = nn.Parameter(
            torch.zeros(widths[0], *((n + -n % unit) // fold for n in shape))
        )
        self.down = nn.ModuleList(nn.Conv2d(a, b, 2, stride=2) for a, b in pairwise(widths))
        self.up = nn.ModuleList(nn.Conv2d(b, a, 1) for a, b in pairwise(widths))
        self.encode, self.decode = (
            nn.ModuleList(nn.Conv2d(width, width, 3, padding=1) for width in widths)
            for _ in range(2)
        )
        self.head = nn.Conv2d(widths[0], outputs * fold**2, 3, padding=1)
        with torch.no_grad():
            self.head.weight.mul_(0.1)

    def forward(self, images: Tensor) -> Tensor:
        act = nn.functional.silu
        x = nn.functional.pixel_unshuffle(nn.functional.pad(images, self._padding), self._fold)
        x = self.stem(x.contiguous(memory_format=torch.channels_last))
        x, skips = x + self.places.to(x.dtype), []
        for level, encode in enumerate(self.encode):
            x = self.down[level - 1](x) if level else x
            skips.append(x := x + encode(act(x)))
        for level in reversed(range(len(self.decode))):
            if level < len(self.up):
                x = skips[level] + nn.functional.interpolate(self.up[level](x), scale_factor=2.0)
            x = x + self.decode[level](act(x))
        x = nn.functional.pixel_shuffle(self.head(act(x)), self._fold)
        return x[..., : images.shape[2], : images.shape[3]]
