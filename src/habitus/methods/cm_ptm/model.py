"""CM-PTM: cross-source cascaded prediction on multi-granularity behaviour (arXiv 2609.01057).

Shapes: B examples, S sources, d = `dim`. Equation numbers are the paper's.
"""

from dataclasses import replace
from typing import Any, ClassVar, Literal, cast

import numpy as np
import torch
from pydantic import Field, PositiveFloat, field_validator
from torch import Tensor, nn
from torch.nn import functional as F

from habitus.history.batch import NO_SOURCE, Batch
from habitus.history.event_index import EventIndex
from habitus.history.sampler import Sampler
from habitus.history.views import SequenceView
from habitus.history.vocabulary import Vocabulary, check_names
from habitus.methods.base import Names, Negatives
from habitus.methods.cm_ptm.attention import PooledAttention
from habitus.methods.cm_ptm.source_softmax import SourceSoftmax
from habitus.methods.network import WITHOUT_DEPARTURES, AttentionConfig, Network
from habitus.nn.distributed import global_mean
from habitus.nn.embeddings import EventEmbedding
from habitus.nn.losses.repeats import RepeatMixture, Used

# What each task predicts about the next event, in the cascade's order.
TASKS = {"T1": "source", "T2": "category", "T3": "item", "T4": "action"}
OUTPUT_SCALE = 0.3  # of the input embeddings that the output layers start from


class CMPTMConfig(AttentionConfig):
    if_unrecorded: ClassVar[dict[str, Any]] = {**WITHOUT_DEPARTURES, "repeats": False}
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "paper": {
            "dim": 64,
            "heads": 2,
            "length": 256,
            "inter_weight": 0.5,
            "batch_size": 512,
            "learning_rate": 1e-4,
            "validation_share": 0.1,
            "negatives": "all",
            "item_dropout": 0.0,
            "attention_rate": 1.0,
            "further_columns": False,
            **if_unrecorded,
        },
        "plain": {**if_unrecorded, "attention_rate": 0.1, "learning_rate": 2e-3},
    }
    spare_fraction: ClassVar[float] = 0.5  # the first c repeats the others' topics, or is empty

    learning_rate: PositiveFloat = 3e-3
    length: int = Field(default=256, gt=0, le=8192)
    inter_weight: float = Field(default=0.5, ge=0, le=1)  # λ
    negatives: Negatives = 2048
    # Against memorising the users of a small log. The paper has neither.
    item_dropout: float = Field(default=0.3, ge=0, lt=1)  # input items shown as unseen
    attention_rate: float = Field(default=0.03, ge=0)  # GASA's and CGFA's fraction of the rate
    repeats: bool = True  # whether T3 can point to the user's own items
    action_sources: Names | None = None  # where T4 applies
    supervise: Literal["all", "winner"] = "all"
    # With `sources`, the ablations of Table IV.
    multi_sequence: bool = True
    tasks: Names = Field(default=list(TASKS), min_length=1)
    cascade: bool = True

    @field_validator("tasks")
    @classmethod
    def _known_tasks(cls, tasks: list[str]) -> list[str]:
        if not {task.upper() for task in tasks} <= TASKS.keys():
            raise ValueError(f"the tasks are {', '.join(TASKS)}")
        return sorted({task.upper() for task in tasks})


def mlp(width_in: int, dim: int, width_out: int) -> nn.Module:
    return nn.Sequential(nn.Linear(width_in, dim), nn.ReLU(), nn.Linear(dim, width_out))


class TaskAttention(nn.Module):
    """f_attn: a weighted sum of a task's features and the prior state. Each scores itself."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.qkv = nn.Linear(dim, 3 * dim, bias=False)

    def forward(self, r: Tensor, z: Tensor) -> Tensor:
        query, key, value = self.qkv(torch.stack([r, z])).chunk(3, dim=-1)  # [2, B, S, d] each
        scores = (query * key).sum(-1, keepdim=True) * r.shape[-1] ** -0.5
        return (scores.softmax(0) * value).sum(0)


class CMPTM(Network):
    name = "cm-ptm"
    description = "Attention within and across sources, trained to predict the next event."
    config_type = CMPTMConfig
    top = ("attention.w_v", "attention.w_o")

    config: CMPTMConfig
    has_t4: Tensor

    def __init__(self, config: CMPTMConfig, vocabulary: Vocabulary) -> None:
        super().__init__(config, vocabulary)
        dim, sources = config.dim, len(vocabulary.sources)
        sequences = sources if config.multi_sequence else 1
        self.view = SequenceView(config.length, "source" if config.multi_sequence else None)
        self.width = 2 * sequences * dim

        # A source's own positions identify it; in one merged sequence it needs an embedding.
        field_names = ["item", "category", "action"] + ([] if config.multi_sequence else ["source"])
        sizes = {field: vocabulary.size(field) for field in field_names if vocabulary.size(field)}
        sizes |= vocabulary.further_sizes
        self.embedding = EventEmbedding(sizes, sequences, config.length, dim, config.ages)
        self.attention = PooledAttention(sequences, dim, config.heads)

        self.register_buffer("has_t4", _sources_with_t4(config, vocabulary), persistent=False)
        # A task that is switched off, or has no labels in this log, is bypassed.
        self.tasks = [task for task in config.tasks if vocabulary.size(TASKS[task])]
        self.tower, self.f_info = nn.ModuleDict(), nn.ModuleDict()
        self.f_attn, self.output = nn.ModuleDict(), nn.ModuleDict()
        for task in self.tasks:
            width = sources if task == "T1" else dim
            self.tower[task] = mlp(2 * dim, dim, width)
            if config.cascade and task != self.tasks[0]:
                self.f_attn[task] = TaskAttention(dim)
            if config.cascade and task != self.tasks[-1]:
                self.f_info[task] = mlp(width, dim, dim)
            if task != "T1":
                usage = vocabulary.usage[TASKS[task]]
                # Starting from the input embeddings lets "the same again" carry over to all names.
                initial = OUTPUT_SCALE * self.embedding.fields.of_field(TASKS[task])
                self.output[task] = SourceSoftmax(usage, sources, initial, config.negatives)
        self.repeats = RepeatMixture(dim) if config.repeats and "T3" in self.tasks else None
        self.add_shared_parts(sequences)

    def prepare(self, sampler: Sampler, event_index: EventIndex) -> None:
        topics, fields = self.config.topics or 0, self.embedding.fields
        is_fresh = topics and not fields.table.weight[:, :topics].any()
        super().prepare(sampler, event_index)
        for task in self.tasks if is_fresh else ():
            if TASKS[task] in ("item", "category"):
                output = cast(SourceSoftmax, self.output[task])
                output.start_from(OUTPUT_SCALE * fields.of_field(TASKS[task]))

    def rate_factor(self, parameter: str) -> float:
        is_attention = parameter.startswith("attention.")
        return self.config.attention_rate if is_attention else super().rate_factor(parameter)

    def encode(self, batch: Batch) -> Tensor:
        """[B, S, 2, d]: each source's c from CGFA (5) and g from GASA (4), over E + P (2, 3)."""
        if self.training and self.config.item_dropout:
            items = batch.codes["item"]
            is_shown = torch.rand(len(items), device=items.device) >= self.config.item_dropout
            batch = replace(batch, codes=batch.codes | {"item": items * is_shown})
        return self.attention(*self.embedding(batch))

    def pooled(self, batch: Batch) -> Tensor:
        """Equation 6, downstream: every source's c, then every source's g."""
        return self.encode(batch).transpose(1, 2).flatten(1)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """Equation 11, by task: T1's term is λ L_INTER, and the others sum to (1 - λ) L_INTRA."""
        assert batch.targets is not None
        next_source, sources = batch.targets.source, len(self.has_t4)
        vectors = self.embed(batch)
        parts = self.for_heads(vectors).view(len(batch), 2, -1, self.config.dim)
        u = parts.transpose(1, 2).flatten(2)  # (6): [B, S, 2d], or [B, 1, 2d] if merged
        is_supervised = torch.ones_like(self.has_t4)
        if self.config.supervise == "winner":
            is_supervised = next_source[:, None] == torch.arange(sources, device=u.device)

        losses, z = {}, None
        for task in self.tasks:
            r = self.tower[task](u)  # (7) and (8): T1's r is its logits
            q = self.f_attn[task](r, z) if task in self.f_attn else r
            z = self.f_info[task](q) if task in self.f_info else None
            if task == "T1":  # (9)
                labels = next_source[:, None].expand(q.shape[:2])
                total = F.cross_entropy(q.mT, labels, ignore_index=NO_SOURCE, reduction="sum")
                inter = global_mean(total, (next_source != NO_SOURCE).sum())
                losses[task] = self.config.inter_weight * inter
            else:  # (10)
                applies = is_supervised & self.has_t4 if task == "T4" else is_supervised
                codes = batch.targets.codes[TASKS[task]] * applies
                contexts = q.expand(-1, sources, -1)
                log_p = self.output[task](contexts, codes)
                if task == "T3" and self.repeats:
                    log_p = self._with_repeats(self.repeats, batch, contexts, codes, log_p)
                intra = global_mean(-log_p.sum(0), codes.count_nonzero(dim=0)).sum()
                losses[task] = (1 - self.config.inter_weight) * intra
        return losses | self.window_losses(vectors, batch)

    def _with_repeats(
        self, mixture: RepeatMixture, batch: Batch, contexts: Tensor, items: Tensor, log_p: Tensor
    ) -> Tensor:
        """[B, S]: each source's next item may be one from the user's events in that source."""
        rows = batch.segment_ids // batch.sequences * items.shape[1] + batch.codes["source"] - 1
        used = Used(rows, batch.codes["item"], batch.positions)
        each = torch.arange(items.numel(), device=items.device)
        mixed = mixture(contexts.flatten(0, 1), used, each, items.ravel(), log_p.ravel())
        return mixed.view_as(items) * (items > 0)


def _sources_with_t4(config: CMPTMConfig, vocabulary: Vocabulary) -> Tensor:
    sources = vocabulary.sources
    if config.action_sources is None:
        actions = np.bincount(vocabulary.usage["action"].sources, minlength=len(sources))
        return torch.from_numpy(actions > 1)
    check_names("action_sources", config.action_sources, "source", sources)
    return torch.tensor([source in config.action_sources for source in sources])
