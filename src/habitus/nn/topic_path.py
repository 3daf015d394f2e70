"""Keeps a way open through a network for the dimensions of its tokens that hold topics."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

# Weights, each with a mask that broadcasts to it, of those that write the topic dimensions.
TopicPath = Iterator[tuple[Tensor, Tensor]]


@torch.no_grad()
def open_topic_paths(network: nn.Module, is_topic: Tensor) -> dict[str, Tensor]:
    """Each module with a method `topic_path` sets its weights so that topics pass unchanged.
    Returns their masks, by the weights' names."""
    names = {id(weights): name for name, weights in network.named_parameters()}
    return {
        names[id(weights)]: mask
        for module in network.modules()
        if (topic_path := getattr(type(module), "topic_path", None))
        for weights, mask in topic_path(module, is_topic)
    }


def through(layer: nn.Linear, is_topic: Tensor, gain: float) -> TopicPath:
    """Makes the topics among the layer's last outputs `gain` times its first inputs."""
    mask = nn.functional.pad(is_topic, (layer.out_features - len(is_topic), 0))
    layer.weight[mask] = gain * torch.eye(len(is_topic), layer.in_features)[is_topic]
    yield layer.weight, mask[:, None]
    if layer.bias is not None:
        layer.bias[mask] = 0
        yield layer.bias, mask


class TopicNorm(nn.LayerNorm):
    """LayerNorm, which only scales any topics. Normalised with them, the other dimensions would
    shrink and grow with the item, and so lose what they say of time."""

    def __init__(self, dim: int, topic_gain: float = 1) -> None:
        super().__init__(dim)
        self.topics, self._topic_gain = 0, topic_gain

    def topic_path(self, is_topic: Tensor) -> TopicPath:
        self.topics = int(is_topic.sum())
        self.weight[is_topic] = self._topic_gain
        yield from ((self.weight, is_topic), (self.bias, is_topic))

    def forward(self, x: Tensor) -> Tensor:
        if not self.topics:
            return super().forward(x)
        topics, others = x.split([self.topics, x.shape[-1] - self.topics], dim=-1)
        normalised = nn.functional.layer_norm(others, others.shape[-1:])
        return torch.addcmul(self.bias, torch.cat([topics, normalised], dim=-1), self.weight)
