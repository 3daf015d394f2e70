"""A history as a weighted set of items."""

from dataclasses import replace

from torch import Tensor

from habitus.history.batch import Batch
from habitus.history.vocabulary import Vocabulary
from habitus.methods.baselines.tokens import STD, field_sizes
from habitus.methods.network import NetworkConfig
from habitus.nn.embeddings import CodeEmbedding
from habitus.nn.ragged import segment_reduce, segment_sum
from habitus.nn.tokens import AGES, age_code, field_codes


class BagEmbedding(CodeEmbedding):
    """An item's fields; and with `ages`, how long ago it was last used."""

    def __init__(self, config: NetworkConfig, vocabulary: Vocabulary) -> None:
        ages = {"age": AGES} if config.ages else {}
        super().__init__(field_sizes(vocabulary) | ages, config.table_width, STD / 4)
        if ages:
            self.start_smooth(self.of_field("age")[None])

    def of_events(self, bag: Batch) -> Tensor:
        ages = {"age": age_code(bag.ages)} if "age" in self.sizes else {}
        return self(**field_codes(bag), **ages)


def distinct_items(events: Batch) -> tuple[Batch, Tensor]:
    """Each sequence's newest event with each item, and a weight for it.

    Weights are of unit length in each sequence, and grow slowly with use, recent use most.
    Events with no known item count as one more item.
    """
    keys = events.segment_ids * 2**32 + events.codes["item"]
    entry, count = keys.unique(return_inverse=True)[1], keys.shape[0]
    is_newest = segment_reduce(entry, count, events.rows, "amax", 0)[entry] == events.rows
    use = segment_sum(entry, count, events.positions.float().rsqrt())[entry]
    bag = replace(events, numeric={"use": use}).where(is_newest)
    totals = segment_sum(bag.segment_ids, bag.offsets.shape[0] - 1, bag.numeric["use"])
    return bag, (bag.numeric["use"] / totals[bag.segment_ids]).sqrt()
