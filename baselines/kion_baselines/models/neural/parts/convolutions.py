"""Caser's two kinds of filter as matrix products. On a CPU, `nn.Conv2d` is slow at these shapes."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class Horizontal(nn.Module):
    """A convolution as wide as the item vectors, which slides along the items."""

    def __init__(self, convolution: nn.Conv2d) -> None:
        super().__init__()
        self.weight, self.bias = convolution.weight, convolution.bias

    def forward(self, items: Tensor) -> Tensor:
        assert self.bias is not None
        spare = items.shape[2] - self.weight.shape[2]
        shifted = [functional.pad(self.weight, (0, 0, at, spare - at)) for at in range(spare + 1)]
        bands = torch.cat(shifted, dim=1).flatten(0, 1).flatten(1)
        found = functional.linear(items.flatten(1), bands, self.bias.repeat_interleave(spare + 1))
        return found.view(len(items), -1, spare + 1, 1)


class Vertical(Horizontal):
    """A convolution as tall as the sequence: a weighted sum of its items."""

    def forward(self, items: Tensor) -> Tensor:
        assert self.bias is not None
        sums = torch.bmm(self.weight[None, :, 0, :, 0].expand(len(items), -1, -1), items.squeeze(1))
        return (sums + self.bias[:, None]).unsqueeze(2)
