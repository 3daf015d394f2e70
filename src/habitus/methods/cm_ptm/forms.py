"""Attention's scores as a bilinear form of the tokens: Q Kᵀ = X (W_Q W_Kᵀ) Xᵀ."""

import torch
from torch import Tensor


def bilinear_forms(w_q: Tensor, w_k: Tensor) -> Tensor:
    """[K, 2, H, d, d]: each head's W_Q W_Kᵀ, in float32."""
    with torch.autocast(w_q.device.type, enabled=False):
        return w_q @ w_k.mT
