"""Ids and names that do not match the log's are refused, or found."""

import numpy as np
import pandas as pd
import pytest
from logs import START, matrix

import habitus
from habitus import HabitusError

DAY = pd.Timedelta(days=1)
END = START + 120 * DAY


@pytest.mark.parametrize("options", [{}, {"category": "aisle 1"}])
def test_a_category_is_not_taken_for_a_new_item(shop, shop_model, options):
    with pytest.raises(HabitusError, match="'aisle 1' is a category"):
        habitus.audience(shop_model, shop, "adopt:Aisle 1", **options)


def test_a_list_of_users_who_are_all_strangers_is_refused(shop, shop_model):
    with pytest.raises(HabitusError, match="None of the wanted users, such as 'u0'"):
        shop_model.embed(shop, users=[f"u{n}" for n in range(20)])
    assert np.isfinite(matrix(shop_model.embed(shop, users=["new"]))).all()


def test_ids_that_lost_their_leading_zeros_are_refused(shop, shop_model, tmp_path):
    store = habitus.ingest(shop.assign(user=shop.user.map("{:03}".format)), tmp_path / "store")
    table = pd.DataFrame({"user": range(300), "label": [0, 1] * 150})
    for call in (
        lambda: shop_model.embed(store, users=table),
        lambda: habitus.evaluate(store, tasks=[table], at="end"),
        lambda: habitus.audience(shop_model, store, "churn", profile=table),
        lambda: habitus.forget(store, table),
    ):
        with pytest.raises(HabitusError, match="leading zeros"):
            call()


def test_one_app_in_a_few_users_events_is_still_their_item(shop, shop_model, tmp_path):
    few = shop[(shop.user < 3) & (shop.item == "item 1")]
    renamed = few.rename(columns={"item": "app_name"})
    assert len(few) > 5 and shop_model.embed(renamed).equals(shop_model.embed(few))
    with pytest.raises(HabitusError, match="--column item=app_name"):
        shop_model.embed(habitus.ingest(renamed, tmp_path))
