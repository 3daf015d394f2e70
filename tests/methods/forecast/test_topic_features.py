"""Equation 2 of `forecast`, against dense matrices."""

import torch
from torch.nn import functional as F


def test_each_set_of_topics_projects_its_own_tf_idf_weights(model, batch):
    counts, topics = model.method.counts, model.method.topics

    def project(part, field, days):
        rows = F.one_hot(getattr(topics, f"{field}_row")[batch.codes[field]], len(part.idf))
        decayed = rows * (-batch.ages / days).exp()[:, None]
        w = (F.one_hot(batch.segment_ids, len(batch)).T.float() @ decayed).log1p() * part.idf
        return w @ part.loadings, w.norm(dim=1, keepdim=True)

    lasting, length = project(topics.lasting, "item", torch.inf)
    broad, _ = project(topics.broad, "item", torch.inf)
    recent, recent_length = project(topics.recent, "item", model.config.span_days / 9)
    categories, category_length = project(topics.of_categories, "category", torch.inf)
    others = [
        broad / (length + 1e-3),
        recent / (recent_length + 1),
        categories / (category_length + 1e-3),
    ]
    for_tower, in_vector = topics(counts.decay(batch))
    torch.testing.assert_close(for_tower, 4 * torch.cat([lasting / (length + 1e-3), *others], 1))
    amounts = lasting.sign() * lasting.abs().log1p()
    torch.testing.assert_close(in_vector, torch.cat([amounts, *others], 1))
