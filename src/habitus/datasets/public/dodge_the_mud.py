"""Plays of the mobile game Dodge the Mud, from Kim, Choi, Lee and Rhee (PLoS ONE, 2017)."""

from habitus.datasets.public.recipe import Fingerprint, Recipe

# Devices are given numbers, in the order of their first play.
EVENTS = """
    WITH plays AS (
        SELECT trim(device) AS player, score, epoch_ms(time::BIGINT * 1000) AS played
        FROM raw_rawdata_game1
        WHERE player <> ''
    ), players AS (
        SELECT player, row_number() OVER (ORDER BY min(played), player) - 1 AS number
        FROM plays
        GROUP BY player
    )
    SELECT
        number AS user, played AS time, 'game' AS source, 'play' AS action, NULL AS item,
        NULL AS category, score AS value
    FROM plays JOIN players USING (player)
"""
# The paper's churn: five days after a first play, no play in the next ten.
LABELS = """
    WITH cutoffs AS (
        SELECT user, min(time) + INTERVAL 5 DAY AS cutoff, cutoff + INTERVAL 10 DAY AS finish
        FROM events
        GROUP BY user
    )
    SELECT
        user, cutoff::TIMESTAMP_MS AS "at",
        bool_and(time < cutoff OR time >= finish)::TINYINT AS label
    FROM cutoffs JOIN events USING (user)
    WHERE finish <= (SELECT max(time) FROM events)
    GROUP BY ALL
"""

RECIPE = Recipe(
    read=lambda download: download.tables(rawdata_game1="device score time"),
    queries={"events": EVENTS, "labels": LABELS},
    expected=Fingerprint(25_955, 153_920, "c8dcc8cea7738591"),
    origin="rawdata_game1.csv from https://zenodo.org/record/166035",
)
