"""What Travel Stack Exchange's users did until August 2017, in Marek Gagolewski's CSV files."""

import pyarrow as pa

from habitus.datasets.public.download import Download
from habitus.datasets.public.recipe import Fingerprint, Recipe

# An item is a question, with its answers and comments, or a badge. User -1 is the site's robot.
EVENTS = """
    WITH posts AS (
        SELECT
            *, 'q' || coalesce(ParentId, Id)::BIGINT AS thread,
            if(PostTypeId = '1', 'question', 'answer') AS kind
        FROM raw_Posts
        WHERE PostTypeId IN ('1', '2')
    ), acts(user, time, source, action, item, category, value) AS (
        SELECT
            OwnerUserId, CreationDate, 'post', if(kind = 'question', 'ask', 'answer'), thread,
            kind, NULL
        FROM posts
        UNION ALL
        SELECT UserId, comments.CreationDate, 'comment', 'comment', thread, kind, NULL
        FROM raw_Comments AS comments JOIN posts ON PostId::BIGINT = Id::BIGINT
        UNION ALL
        SELECT
            UserId, votes.CreationDate, 'vote', if(VoteTypeId = '5', 'favorite', 'bounty'),
            thread, kind, BountyAmount
        FROM raw_Votes AS votes JOIN posts ON PostId::BIGINT = Id::BIGINT
        WHERE VoteTypeId IN ('5', '8')
        UNION ALL
        SELECT
            UserId, Date, 'badge', 'earn', 'badge_' || Name,
            ['gold', 'silver', 'bronze'][Class::INTEGER], NULL
        FROM raw_Badges
    )
    SELECT * FROM acts WHERE acts.user::BIGINT > 0
"""
USERS = """
    SELECT Id::BIGINT AS user, Age::BIGINT AS age, CreationDate::TIMESTAMP AS joined
    FROM raw_Users
    WHERE Id::BIGINT IN (SELECT user FROM events)
"""


def _read(download: Download) -> dict[str, pa.Table]:
    return download.tables(
        Posts="Id ParentId PostTypeId OwnerUserId CreationDate",
        Comments="PostId UserId CreationDate",
        Votes="PostId VoteTypeId UserId CreationDate BountyAmount",
        Badges="UserId Date Name Class",
        Users="Id Age CreationDate",
    )


RECIPE = Recipe(
    read=_read,
    queries={"events": EVENTS, "users": USERS},
    expected=Fingerprint(33_480, 345_451, "aa475d90679ccb65"),
    origin="the folder travel_stackexchange_com from https://github.com/gagolews/teaching-data",
)
