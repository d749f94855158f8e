"""The two steps where a fit spends its time, with gradients that cost less than autograd's."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

BAND = 128  # rows or columns at a time, which skips much of a triangle that is zero or a mirror image


class _Gram(torch.autograd.Function):
    """A Aᵀ."""

    @staticmethod
    def forward(ctx: Any, matrix: Tensor) -> Tensor:
        ctx.save_for_backward(matrix)
        batch, size, _ = matrix.shape
        product = matrix.new_empty(batch, size, size)
        for start in range(0, size, BAND):
            band = slice(start, start + BAND)
            product[:, band, start:] = strip = matrix[:, band] @ matrix[:, start:].mT
            product[:, start:, band] = strip.mT
        return product

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        return (gradient + gradient.mT) @ ctx.saved_tensors[0]


class _Solve(torch.autograd.Function):
    """A⁻¹ b and the diagonal of A⁻¹, for a positive definite A. An error check would stall a device."""

    @staticmethod
    def forward(ctx: Any, matrix: Tensor, right: Tensor) -> tuple[Tensor, Tensor]:
        root = _inverse_of_lower(torch.linalg.cholesky_ex(matrix).L)  # A⁻¹ = rootᵀ root
        solved = (root.mT @ (root @ right[..., None])).squeeze(-1)
        ctx.save_for_backward(root, solved)
        return solved, root.square().sum(-2)

    @staticmethod
    def backward(ctx: Any, of_solved: Tensor, of_diagonal: Tensor) -> Any:
        root, solved = ctx.saved_tensors
        inverse = root.mT @ root
        of_right = inverse @ of_solved[..., None]
        return -of_right * solved[:, None] - (inverse * of_diagonal[:, None]) @ inverse, of_right.squeeze(-1)


def _inverse_of_lower(lower: Tensor) -> Tensor:
    inverse = torch.zeros_like(lower)
    inverse.diagonal(dim1=1, dim2=2).fill_(1)
    for start in range(0, lower.shape[-1], BAND):
        strip = inverse[:, start:, start : start + BAND]
        strip.copy_(torch.linalg.solve_triangular(lower[:, start:, start:], strip, upper=False))
    return inverse


gram: Callable[[Tensor], Tensor] = _Gram.apply
solve_with_variances: Callable[[Tensor, Tensor], tuple[Tensor, Tensor]] = _Solve.apply
