"""Ergast's Formula 1 records to 2023, with RelBench's three tasks about drivers."""

import pyarrow as pa

from habitus.datasets.public.download import Download
from habitus.datasets.public.recipe import Fingerprint, Recipe

# As in RelBench, qualifying is put a day before its race.
EVENTS = """
    WITH races AS (
        SELECT raceId, circuitRef, date::DATE + coalesce(time, '00:00:00')::TIME AS start
        FROM raw_races JOIN raw_circuits USING (circuitId)
        WHERE year(start) <= 2023
    ), acts AS (
        SELECT *, 'race' AS source, status AS action, positionOrder AS position
        FROM raw_results JOIN raw_status USING (statusId)
        UNION ALL BY NAME
        SELECT *, 'qualifying' AS source, 'qualify' AS action FROM raw_qualifying
        UNION ALL BY NAME
        SELECT *, 'standings' AS source, 'stand' AS action FROM raw_driver_standings
    )
    SELECT
        driverId AS user, if(source = 'qualifying', start - INTERVAL 1 DAY, start) AS time,
        source, action, constructorRef AS item, circuitRef AS category, position AS value,
        COLUMNS(['grid', 'points', 'laps', 'wins'])::FLOAT
    FROM acts JOIN races USING (raceId) LEFT JOIN raw_constructors USING (constructorId)
"""
USERS = """
    SELECT driverId::BIGINT AS user, dob::DATE AS born, nationality
    FROM raw_drivers
    WHERE driverId::BIGINT IN (SELECT user FROM events)
"""
# Cutoffs are a horizon apart: back from 2005 for training, and up to 40 each from 2005 and 2010.
# RelBench's windows hold their end and not their start, hence the extra millisecond.
LABELS = """
    WITH tasks(task, source, horizon) AS (
        VALUES
            ('driver-dnf', 'race', INTERVAL 30 DAY),
            ('driver-position', 'race', INTERVAL 60 DAY),
            ('driver-top3', 'qualifying', INTERVAL 30 DAY)
    ), steps(split, origin, step) AS (
        SELECT 'train', DATE '2005-01-01', unnest(range(-700, 0))
        UNION ALL SELECT 'val', DATE '2005-01-01', unnest(range(40))
        UNION ALL SELECT 'test', DATE '2010-01-01', unnest(range(40))
    ), cutoffs AS (
        SELECT *, origin + step * horizon AS cutoff
        FROM tasks, steps
        WHERE cutoff >= (SELECT min(time) FROM events)
            AND (split = 'test' OR cutoff + horizon <= DATE '2010-01-01')
    )
    SELECT
        task, split, user, (cutoff + INTERVAL 1 MILLISECOND)::TIMESTAMP_MS AS "at",
        CASE task
            WHEN 'driver-dnf' THEN bool_or(action <> 'Finished')::DOUBLE
            WHEN 'driver-position' THEN avg(value)
            WHEN 'driver-top3' THEN bool_or(value <= 3)::DOUBLE
        END AS label
    FROM cutoffs JOIN events USING (source)
    WHERE time > cutoff AND time <= cutoff + horizon
    GROUP BY task, split, user, cutoff
"""


def _read(download: Download) -> dict[str, pa.Table]:
    return download.tables(
        races="raceId circuitId date time",
        results="raceId driverId constructorId statusId positionOrder grid points laps",
        qualifying="raceId driverId constructorId position",
        driver_standings="raceId driverId position points wins",
        circuits="circuitId circuitRef",
        constructors="constructorId constructorRef",
        drivers="driverId dob nationality",
        status="statusId status",
    )


RECIPE = Recipe(
    read=_read,
    queries={"events": EVENTS, "users": USERS, "labels": LABELS},
    expected=Fingerprint(858, 70_639, "8bb2c7e29576f973"),
    origin="the folder data from https://github.com/TracingInsights/RaceData",
)
