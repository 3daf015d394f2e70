"""Padding, sums and extremes for groups of rows, in forms that also export to ONNX."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from habitus.history.batch import Batch

FEW_ROWS = 2048  # below which each call costs more than its arithmetic


def size_from(count: Tensor, minimum: int) -> Any:
    """As `int`, which in an exported graph would be fixed at the example's."""
    size = count.item()
    if torch.compiler.is_exporting():  # otherwise it would import SymPy for nothing
        torch.sym_constrain_range(size, min=minimum)
    return size


def pad_rows(starts: Tensor, lengths: Tensor, minimum: int = 1) -> tuple[Tensor, Tensor]:
    """Rows [G, longest], padded with each range's first, and a mask of the valid ones."""
    steps = torch.arange(size_from(lengths.max().clamp(min=minimum), minimum), device=starts.device)
    valid_mask = steps < lengths[:, None]
    return starts[:, None] + steps * valid_mask, valid_mask


def segment_sum(groups: Tensor, count: int, x: Tensor) -> Tensor:
    """[count, ...]: the sum of each group's rows of x."""
    zeros = x.new_zeros(count, *x.shape[1:])
    if torch.compiler.is_exporting():  # index_add's ScatterND races on repeated indices
        return zeros.scatter_add(0, groups.view(-1, *[1] * (x.ndim - 1)).expand_as(x), x)
    return zeros.index_add_(0, groups, x)


def column_sums(groups: Tensor, count: int, x: Tensor) -> Tensor:
    """[k, count], from x [k, N]. For a small k, this is five times as fast as summing rows."""
    return x.new_zeros(x.shape[0], count).scatter_add_(1, groups.expand_as(x), x)


def take(x: Tensor, rows: Tensor) -> Tensor:
    """As x[rows], which on a CPU takes several times as long."""
    return x.index_select(0, rows)


def sum_rows(
    table: Tensor, rows: Tensor, weights: Tensor, segment_ids: Tensor, size: int
) -> Tensor:
    """[size, d]: the weighted sum of each segment's rows of a table. Ids are sorted."""
    if torch.compiler.is_exporting():  # where embedding_bag becomes a loop
        return segment_sum(segment_ids, size, table[rows] * weights[:, None])
    starts = torch.searchsorted(segment_ids, torch.arange(size, device=segment_ids.device))
    return F.embedding_bag(rows, table, starts, mode="sum", per_sample_weights=weights)


def sum_each(batch: Batch, x: Tensor, weights: list[Tensor]) -> Tensor:
    """[B * K, weights, k]: the sum of each sequence's rows of x [N, k], times each weight [N]."""
    size = batch.offsets.shape[0] - 1
    if torch.compiler.is_exporting() or len(x) < FEW_ROWS:
        return segment_sum(
            batch.segment_ids, size, torch.stack(weights, 1)[:, :, None] * x[:, None]
        )
    bags = batch.rows, x.contiguous(), batch.offsets[:-1]
    sums = [F.embedding_bag(*bags, mode="sum", per_sample_weights=each) for each in weights]
    return torch.stack(sums, dim=1)


def segment_reduce(groups: Tensor, count: int, x: Tensor, which: str, start: float) -> Tensor:
    """[count]: the "amin" or "amax" of `start` and each group's x."""
    return x.new_full((count,), start).scatter_reduce_(0, groups, x, which)


def segment_softmax(groups: Tensor, count: int, scores: Tensor) -> Tensor:
    """[N, k]: each column's softmax within each group of rows."""
    scores, index = scores.float(), groups[:, None].expand_as(scores)
    top = scores.new_full((count, scores.shape[1]), -1e30)
    weights = (scores - top.scatter_reduce(0, index, scores.detach(), "amax")[groups]).exp()
    return weights / segment_sum(groups, count, weights)[groups]
