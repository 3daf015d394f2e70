"""Recurrent encoders over ragged sequences."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from habitus.methods.baselines.pooling import last_state
from habitus.nn.bucketing import LengthBucketedEncoder
from habitus.nn.embeddings import CodeEmbedding, make_room_at_starts, rows_in_use

# Where ONNX's gates are among torch's, and the attributes that make its cell torch's.
ONNX_FORMS = {"LSTM": ([0, 3, 1, 2], {}), "GRU": ([1, 0, 2], {"linear_before_reset": 1})}


class Recurrent(LengthBucketedEncoder):
    def __init__(self, network: nn.RNNBase) -> None:
        super().__init__()
        self.network = network

    def _encode(self, x: Tensor, valid_mask: Tensor, only_first: bool) -> Tensor:
        if torch.compiler.is_exporting():
            return self._as_onnx(x)
        with torch.autocast(x.device.type, enabled=False):  # rounding would build up along it
            return self.network(x.float())[0]

    def _as_onnx(self, x: Tensor) -> Tensor:
        """ONNX's own operator, since the exporter would unroll the steps for one length."""
        cell, width, x = self.network.mode, self.network.hidden_size, x.transpose(0, 1)
        gates, options = ONNX_FORMS[cell]
        for layer in self.network.all_weights:
            w_ih, w_hh, *biases = (w.unflatten(0, (-1, width))[gates].flatten(0, 1) for w in layer)
            inputs = x, w_ih[None], w_hh[None], torch.cat(biases)[None]
            shape = x.shape[0], 1, x.shape[1], width
            x = torch.onnx.ops.symbolic(
                cell, inputs, options | {"hidden_size": width}, dtype=x.dtype, shape=shape
            )[:, 0]
        return x.transpose(0, 1)


class FieldGRU(nn.Module):
    """A GRU over each event's field embeddings, side by side. Its first input is zeros."""

    def __init__(self, sizes: Mapping[str, int], field_dim: int, dim: int) -> None:
        super().__init__()
        self.embedding = CodeEmbedding(sizes, field_dim, std=1.0)
        self.encoder = Recurrent(nn.GRU(len(sizes) * field_dim, dim, batch_first=True))

    def forward(self, codes: Mapping[str, Tensor], offsets: Tensor) -> Tensor:
        """[B, dim]: the last states."""
        rows = self.embedding.rows({field: codes[field] for field in self.embedding.sizes})
        if rows.device.type == "cpu" and not torch.compiler.is_exporting():
            return self.fused(rows, offsets)
        return self.grouped(rows, offsets)

    def grouped(self, rows: Tensor, offsets: Tensor) -> Tensor:
        x = self.embedding.table(rows).flatten(1)
        first = x.new_zeros(offsets.shape[0] - 1, x.shape[1])
        return last_state(offsets, *self.encoder(first, x, offsets))

    def fused(self, rows: Tensor, offsets: Tensor) -> Tensor:
        """W_ih x is a sum over the fields, so each row in use is projected just once."""
        # Imported here, so that a GPU does not wait for Numba.
        from habitus.methods.baselines.gru_kernel import last_gru_states

        offsets, events = make_room_at_starts(offsets, len(rows))
        rows = rows.new_zeros(int(offsets[-1]), rows.shape[1]).index_copy_(0, events, rows)
        used, indices = rows_in_use(self.embedding.table, rows)
        starts = torch.tensor(list(self.embedding.starts.values())[1:])
        by_field = self.embedding.table(used).tensor_split(torch.searchsorted(used, starts + 1))
        w_ih, w_hh, b_ih, b_hh = self.encoder.network.parameters()
        weights = w_ih.chunk(len(by_field), dim=1)
        table = torch.cat([part @ w.T for part, w in zip(by_field, weights, strict=True)])
        return last_gru_states(table.float() + b_ih / len(by_field), indices, offsets, w_hh, b_hh)
