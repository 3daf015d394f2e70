"""Which events count as a user's activity."""

import numpy as np
import pandas as pd
import pytest
from logs import START, real_leavers

import habitus
from habitus import HabitusError
from habitus.prediction.audiences import rank_audience
from habitus.tasks import make_task, open_context

DAY = pd.Timedelta(days=1)
END = START + 120 * DAY


@pytest.mark.parametrize(
    ("sent", "options"),
    [
        ({"action": "poke"}, {"actions": ["purchase"]}),
        ({"action": "poke"}, {"passive": ["poke"]}),
        ({"source": "crm"}, {"passive": ["crm"]}),
        ({"action": "email_sent"}, {}),
        ({"action": "Push Delivered"}, {}),
        ({"source": "sms", "action": "send"}, {}),
    ],
)
def test_what_is_sent_to_users_is_not_their_activity(shop, shop_model, sent, options):
    users, weeks = np.divmod(np.arange(300 * 24), 24)
    mail = pd.DataFrame({"user": users, "time": START + 5 * DAY * weeks, "item": "item 1"})
    both = pd.concat([shop, mail.assign(**{"source": "shop", "action": "purchase"} | sent)])
    eligible, leavers = real_leavers(shop, at := START + 110 * DAY)
    found = rank_audience(shop_model, both, "churn", at=at, **options)
    assert set(found.table["user"].to_pylist()) == eligible
    assert found.summary["expected_positives"] == pytest.approx(leavers, rel=0.3)
    with open_context(both, ["churn"], is_tested=False, at=at, **options) as context:
        adopters = make_task("adopt:item 1", context).label_table(context.cutoff).users
    assert set(adopters) == set(range(300)) - set(
        shop[(shop.item == "item 1") & (shop.time < at)].user
    )


def test_the_usual_passive_names_can_be_turned_off_and_a_misspelling_is_refused(shop, shop_model):
    mail = shop.assign(action="email_sent")
    with open_context(mail, ["churn"], is_tested=False, passive=[""]) as context:
        assert len(make_task("churn", context).label_table(context.cutoff)) > 100
    for option in ("actions", "passive"):
        with pytest.raises(HabitusError, match=r"no action 'purchse'.*'purchase'"):
            habitus.audience(shop_model, shop, "churn", **{option: ["purchse"]})
