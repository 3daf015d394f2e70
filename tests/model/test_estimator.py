"""Vectors inside a scikit-learn pipeline."""

import numpy as np
import pandas as pd
from logs import CUTOFF, matrix
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import habitus


def test_the_transformer_in_a_pipeline(model, store, log):
    rows = pd.DataFrame(
        {"at": CUTOFF + pd.to_timedelta(np.arange(60) % 3, "D"), "user": range(59, -1, -1)}
    )
    embedder = habitus.Embedder(model, store).set_output(transform="pandas")
    expected = matrix(model.embed(store, users=rows))
    np.testing.assert_array_equal(embedder.fit_transform(rows), expected)
    np.testing.assert_array_equal(embedder.transform(rows[["user", "at"]].to_numpy()), expected)
    is_busy = rows.user.map(log.groupby("user").size()) > 20
    pipeline = make_pipeline(embedder, LogisticRegression(max_iter=500))
    assert cross_val_score(pipeline, rows, is_busy, cv=2).mean() > 0.75
