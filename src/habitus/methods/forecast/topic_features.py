"""What a user uses, as topics of items and of categories; and what is known of each item."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn import functional as F

from habitus.history.vocabulary import Vocabulary
from habitus.methods.forecast.decayed_counts import DecayedEvents, signed_log
from habitus.nn.ragged import segment_reduce, segment_sum, size_from, take
from habitus.nn.topics import Topics
from habitus.nn.transfer import carry_in_place

RECENT_SCALE, LONG_SCALE = 4, 5  # indices into the time scales of the counts
FIRST_USE_FRACTION = 0.25  # of the watched items


class TopicFeatures(nn.Module):
    """Equation 2 of `model.py`.

    The most used items and categories each have a row, from 1. Row 0 pools the rest.
    """

    item_row: Tensor  # of each code
    category_row: Tensor
    item_category: Tensor  # of each item row, at its last use
    item_kind: Tensor  # the event type of that use
    item_users: Tensor
    watched: Tensor  # the rows of the items with most repeats lately, and then most first uses

    def __init__(
        self,
        vocabulary: Vocabulary,
        max_rows: tuple[int, int],
        first_sizes: Sequence[int],
        topics: int,
        max_watched: int,
        room: int,
    ) -> None:
        """The pairs are for items and categories. `first_sizes`, the vocabulary's when it was
        first trained, fix the width; topics and watched items are together within `room`."""
        super().__init__()
        self.names = vocabulary.names
        self.register_buffer("item_row", _rows(vocabulary, "item", max_rows[0]))
        self.register_buffer("category_row", _rows(vocabulary, "category", max_rows[1]))
        self.item_rows, self.category_rows = int(self.item_row.max()), int(self.category_row.max())
        items, categories = map(min, first_sizes, max_rows)
        self.lasting = Topics(self.item_rows, min(items, topics))
        self.broad = Topics(self.item_rows, min(items, topics // 2))
        self.recent = Topics(self.item_rows, min(items, topics // 4))
        self.of_categories = Topics(self.category_rows, min(categories, topics // 2))
        self.width = sum(topics.width for topics, _ in self._parts().values())
        for name in ("item_category", "item_kind", "item_users"):
            self.register_buffer(name, torch.zeros(self.item_rows + 1, dtype=torch.int64))
        watched = min(max_watched, room - self.width)
        self.firsts = min(round(FIRST_USE_FRACTION * watched), items)
        self.repeats = min(watched - self.firsts, items)
        self.register_buffer("watched", torch.zeros(self.repeats + self.firsts, dtype=torch.int64))

    def forward(self, events: DecayedEvents) -> tuple[Tensor, Tensor]:
        """[B, width] twice: as fractions of what the user did, and as the vector has them.

        There the fine topics are amounts, which say more of what a user will adopt. Fractions
        say more of who they are.
        """
        size = events.batch.size
        segment_ids, rows, in_all, lately = self._item_counts(events)
        lasting, length = self.lasting(segment_ids, size, rows, in_all)
        broad, _ = self.broad(segment_ids, size, rows, in_all)
        recent, recent_length = self.recent(segment_ids, size, rows, lately)
        segment_ids, rows, counts = self._category_counts(events)
        categories, category_length = self.of_categories(segment_ids, size, rows, counts)
        fractions = [
            lasting / (length + 1e-3),
            broad / (length + 1e-3),
            recent / (recent_length + 1),
            categories / (category_length + 1e-3),
        ]
        in_vector = [signed_log(lasting), *fractions[1:]]
        return 4 * torch.cat(fractions, 1), torch.cat(in_vector, 1)

    def fold_in(self, first_users: DecayedEvents) -> Tensor:
        """[topics]: the loadings that an item would have had, had the topics seen these users."""
        return self(first_users)[0][:, : self.lasting.width].sum(0) @ self.lasting.unmixing

    def fit(self, histories: Iterable[DecayedEvents]) -> None:
        lasting, recent, categories, importance = [], [], [], []
        for events in histories:
            size, codes = events.batch.size, events.batch.codes
            segment_ids, rows, in_all, faded = self._item_counts(events)
            shape = size, self.item_rows + 1
            lasting.append(_matrix(segment_ids, rows, in_all, shape))
            recent.append(_matrix(segment_ids, rows, faded, shape))
            shape = size, self.category_rows + 1
            categories.append(_matrix(*self._category_counts(events), shape))
            # Users who left long ago should not shape the topics of those who are still here.
            decay = events.weights[LONG_SCALE]
            importance.append(segment_reduce(events.segment_ids, size, decay, "amax", 0))
            # Through NumPy, where the last of several writes to an index is the one that stays.
            used = take(self.item_row, codes["item"]).numpy()
            self.item_category.numpy()[used] = take(self.category_row, codes["category"]).numpy()
            self.item_kind.numpy()[used] = events.event_types.numpy()
        weights = torch.cat(importance).numpy()
        ever, lately = sparse.vstack(lasting), sparse.vstack(recent)
        self.lasting.fit(ever, weights)
        self.broad.fit(ever, weights)
        self.recent.fit(lately, weights)
        self.of_categories.fit(sparse.vstack(categories), weights)
        self.item_users.copy_(torch.from_numpy(ever.count_nonzero(axis=0)))
        if self.watched.any():  # by an earlier model, whose dimensions keep their meaning
            return
        items, fresh = ever.indices, lately.data / ever.data  # near 1 if every use was recent
        came_back = np.minimum(lately.data, 1) * np.minimum(ever.data - 1, 1) * (1 - fresh)
        repeats, firsts = (
            1 + np.argsort(-np.bincount(items, users, ever.shape[1])[1:], kind="stable")
            for users in (came_back, fresh**3)
        )
        watched = np.append(repeats[: self.repeats], firsts[: self.firsts])
        self.watched.copy_(torch.from_numpy(watched))

    def carry_over(self, old: "TopicFeatures") -> None:
        """Known names keep their rows. Once all are taken, a new name may replace a rarer one."""
        ranks = {"item": self.item_row.clone(), "category": self.category_row.clone()}
        carry_in_place(self, old)
        for field in ranks:
            rank, known = ranks[field], old.get_buffer(f"{field}_row")
            rows, count = F.pad(known, (0, len(rank) - len(known))), int(rank.max())
            priority = torch.where(rank > 0, rank, count + 1 + (rows == 0))
            priority[torch.isin(rows, old.watched) & (field == "item")] = 0
            is_kept = F.pad(priority[1:].argsort(stable=True).argsort() < count, (1, 0))
            rows = rows * is_kept
            free = torch.arange(1, count + 1)[~torch.isin(torch.arange(1, count + 1), rows)]
            rows[is_kept & (rows == 0)] = free
            self.get_buffer(f"{field}_row").copy_(rows)
            for topics, of_field in self._parts().values():
                if of_field == field:
                    topics.idf[free], topics.loadings[free] = 0, 0

    def rows_taken_over(self, old: "TopicFeatures", field: str) -> Tensor:
        rows, known = (features.get_buffer(f"{field}_row") for features in (self, old))
        return rows[rows != F.pad(known, (0, len(rows) - len(known)))]

    def topic_names(self) -> dict[str, list[str]]:
        """Each topic is named for its three strongest members."""
        return {
            part: [
                ", ".join(self._names(field, 1 + column[1:].topk(min(3, len(column) - 1)).indices))
                for column in topics.loadings.T
            ]
            for part, (topics, field) in self._parts().items()
        }

    def watched_names(self) -> list[str]:
        return self._names("item", self.watched)

    def _parts(self) -> dict[str, tuple[Topics, str]]:
        return {
            "item topics": (self.lasting, "item"),
            "broad item topics": (self.broad, "item"),
            "recent item topics": (self.recent, "item"),
            "category topics": (self.of_categories, "category"),
        }

    def _names(self, field: str, rows: Tensor) -> list[str]:
        row_of = self.get_buffer(f"{field}_row")
        codes = segment_reduce(row_of, len(row_of), torch.arange(len(row_of)).to(row_of), "amax", 0)
        return self.names[field].take(codes[rows].cpu().numpy() - 1).to_pylist()

    def _item_counts(self, events: DecayedEvents) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """For each pair of example and item: the example, the item's row, and its count in all
        and lately."""
        pair, items = events.batch.codes["pair"], events.batch.codes["item"]
        count = size_from(F.pad(pair, (1, 0)).max() + 1, minimum=1)
        lasts = segment_reduce(pair, count, events.batch.rows, "amax", -1)
        present = (lasts >= 0).nonzero()[:, 0]
        lasts = take(lasts, present)
        in_all, lately = (
            take(segment_sum(pair, count, events.weights[scale]), present)
            for scale in (-1, RECENT_SCALE)
        )
        rows = take(self.item_row, take(items, lasts))
        return take(events.segment_ids, lasts), rows, in_all, lately

    def _category_counts(self, events: DecayedEvents) -> tuple[Tensor, Tensor, Tensor]:
        width = self.category_rows + 1
        cells = events.segment_ids * width + take(self.category_row, events.batch.codes["category"])
        counts = segment_sum(cells, events.batch.size * width, events.weights[-1])
        used = counts.nonzero()[:, 0]
        segment_ids = used // width
        return segment_ids, used - segment_ids * width, take(counts, used)


def side_features(loadings: Tensor, users: Tensor) -> Tensor:
    """f [M, topics + 1]: each item's direction among the topics, and its popularity.

    The direction is shrunk for an item with few `users`.
    """
    users = users[:, None].float()
    direction = F.normalize(loadings, dim=1) * 4 * users / (users + 10)
    return torch.cat([direction, users.log1p() / 3 - 1.5], dim=1)


def _rows(vocabulary: Vocabulary, field: str, limit: int) -> Tensor:
    ranks = 1 + vocabulary.ranks(field)
    return torch.from_numpy(np.append(0, ranks * (ranks <= limit)))


def _matrix(
    rows: Tensor, columns: Tensor, values: Tensor, shape: tuple[int, int]
) -> sparse.csr_array:
    named = (columns > 0).numpy()
    indices = rows.numpy()[named], columns.numpy()[named]
    return sparse.csr_array((values.numpy()[named], indices), shape)
