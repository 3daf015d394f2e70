"""Simulates device logs: games, an app store and a game centre. Figures from it are simulated.

A player hears of a game that suits their drifting taste, may search for it and click on it over a
few days, may install it, plays it while their interest lasts, and in the end may uninstall it.
Players also lapse and return. The loop is over days; every step covers all players at once.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from habitus.draws import draw_columns
from habitus.errors import HabitusError
from habitus.instants import DAY, parse_instant
from habitus.outputs import PathLike, check_table_replaceable, table_writer

START = "2023-01-30"  # a Monday
GENRES = (
    "action", "card", "casual", "moba", "party", "puzzle",
    "racing", "rpg", "sandbox", "shooter", "sports", "strategy",
)  # fmt: skip
SOURCES, ACTIONS = (
    ("gameapps", "appstore", "gamecenter"),
    ("launch", "install", "uninstall", "search", "click"),
)
GAMEAPPS, APPSTORE, GAMECENTER = range(3)
LAUNCH, INSTALL, UNINSTALL, SEARCH, CLICK = range(5)
PROFILE = {
    "age_band": ("under 18", "18-24", "25-34", "35-49", "50+"),
    "gender": ("female", "male"),
    "device": ("budget", "mid-range", "flagship"),
    "region": ("north", "east", "south", "west"),
}
SLOTS = 10  # games that one device holds at most
USERS_PER_CHUNK = 20_000
NOTHING = -1


@dataclass(frozen=True)
class Simulation:
    events: pa.Table  # user, time, source, action, item, category
    profile: pa.Table  # user, age_band, gender, device, region


def simulate(
    users: int = 10_000, *, days: int = 180, games: int = 600, seed: int = 0
) -> Simulation:
    """Simulates players who find, install, play and drop games, to try Habitus on.

    Args:
        users: How many players there are.
        days: The log's length, from 2023-01-30.
        games: How many games there are, at least 24.
        seed: The same seed gives the same log.

    Returns:
        Two Arrow tables: the log as `events`, and a row for each user as `profile`.

    Example:
        >>> import habitus
        >>> simulation = habitus.simulate(50, days=14)
        >>> simulation.events.column_names
        ['user', 'time', 'source', 'action', 'item', 'category']
        >>> len(simulation.profile)
        50
    """
    parts = list(_chunks(users, days, games, seed))
    return Simulation(*(pa.concat_tables(tables) for tables in zip(*parts, strict=True)))


def write_simulation(
    output: PathLike, profile: PathLike | None, users: int, days: int, games: int, seed: int
) -> dict[str, Any]:
    """As `simulate`, streamed to Parquet. The profiles go beside the events by default."""
    output = Path(output)
    profile = Path(profile) if profile else output.with_name(f"{output.stem}.profile.parquet")
    if profile.resolve() == output.resolve():
        raise HabitusError("The events and the profiles need a file each.")
    check_table_replaceable(output, "simulated events")
    check_table_replaceable(profile, "simulated profiles")
    example, count = simulate(1, days=1), 0
    with (
        table_writer(output, "simulated events", example.events.schema) as events_file,
        table_writer(profile, "simulated profiles", example.profile.schema) as profile_file,
    ):
        for events, profiles in _chunks(users, days, games, seed):
            events_file.write_table(events)
            profile_file.write_table(profiles)
            count += len(events)
    files = {"output": str(output), "profile": str(profile)}
    return {"simulated": True, **files, "users": users, "events": count, "days": days}


def _chunks(users: int, days: int, games: int, seed: int) -> Iterator[tuple[pa.Table, pa.Table]]:
    if users < 1 or days < 1 or games < 2 * len(GENRES) or seed < 0:
        raise HabitusError(
            f"A simulation needs at least 1 user, 1 day and {2 * len(GENRES)} games, "
            "and a seed of 0 or more."
        )
    market = _Market(games, days, np.random.default_rng([seed, 0]))
    for first in range(0, users, USERS_PER_CHUNK):
        ids = np.arange(first, min(first + USERS_PER_CHUNK, users)) + 1
        players = _Players(len(ids), days, market, np.random.default_rng([seed, 1, first]))
        for day in range(days):
            players.live(day)
        profile = {name: pa.array(PROFILE[name]).take(i) for name, i in players.profile.items()}
        yield players.events(ids), pa.table({"user": ids, **profile})


class _Market:
    """The games, and how each part of the population leans."""

    def __init__(self, games: int, days: int, rng: np.random.Generator) -> None:
        self.genre = np.arange(games) * len(GENRES) // games
        self.names = [f"{GENRES[genre]}-{game:03d}" for game, genre in enumerate(self.genre)]
        self.fame = rng.lognormal(0, 1.4, games)
        self.lifetime = rng.lognormal(np.log(20), 0.6, games) * self.fame**0.2  # days of interest
        is_new = (rng.random(games) < 0.15) & (np.diff(self.genre, prepend=-1) == 0)
        self.release = np.where(is_new, rng.integers(days, size=games), -365)
        # Within a genre, games suit different players: hard or easy, short or long.
        self.style = rng.normal(size=(games, 2))
        kinship = rng.normal(size=(len(GENRES), 4))
        self.taste_axes = kinship.T / 2
        self.leanings = {
            name: rng.normal(0, std, (len(PROFILE[name]), len(GENRES)))
            for name, std in {"age_band": 0.6, "gender": 0.6, "device": 0.3}.items()
        }

    def draw(self, genres: np.ndarray, day: int, rng: np.random.Generator) -> np.ndarray:
        """A released game of each genre, by its fame and the publicity around its release."""
        age = day - self.release
        weight = self.fame * (age >= 0) * (1 + 8 * np.exp(-np.maximum(age, 0) / 10))
        cumulative = np.cumsum(weight / np.bincount(self.genre, weight)[self.genre])
        return np.searchsorted(cumulative, genres + rng.uniform(1e-9, 1 - 1e-9, len(genres)))


class _Players:
    def __init__(self, count: int, days: int, market: _Market, rng: np.random.Generator) -> None:
        self.market, self.rng, self.count = market, rng, count
        self.profile = {
            name: rng.integers(len(values), size=count) for name, values in PROFILE.items()
        }
        self.lasting_taste = self._random_taste() + sum(
            leaning[self.profile[name]] for name, leaning in market.leanings.items()
        )
        self.mood = 0.7 * self._random_taste()
        self.style = rng.normal(size=(count, 2))
        self.appetite = rng.lognormal(-0.3, 0.7, count)
        self.curiosity = rng.lognormal(-2.0, 0.6, count) * self.appetite**0.4
        self.centre_fraction = rng.beta(0.3, 2.5, count)
        self.usual_hour = rng.normal(19, 3, count)
        self.lapse_rate = rng.lognormal(-4.6, 0.8, count)
        # Most are there from the start, with games already installed.
        self.first_day = np.where(rng.random(count) < 0.85, 0, rng.integers(days, size=count))
        self.is_active = np.ones(count, bool)
        self.wish = np.full(count, NOTHING)
        self.library = np.full((count, SLOTS), NOTHING)
        self.interest = np.zeros((count, SLOTS))
        self._log: list[tuple[np.ndarray, ...]] = []
        for slot in range(3):
            who = np.flatnonzero(self.first_day == 0)
            game = self._hear_of(who, day=-1)
            who, game = who[~self._owns(who, game)], game[~self._owns(who, game)]
            self.library[who, slot], self.interest[who, slot] = game, rng.random(len(who))

    def live(self, day: int) -> None:
        rng = self.rng
        if day % 7 == 0:
            self.mood = 0.93 * self.mood + 0.26 * self._random_taste()
        switches = rng.random(self.count) < np.where(self.is_active, self.lapse_rate, 0.025)
        self.is_active ^= switches
        is_here = (self.is_active & (day > self.first_day)) | (day == self.first_day)
        # Each player's clock, in seconds: an event takes the time and moves it on.
        hour = (self.usual_hour + rng.normal(0, 2, self.count)).clip(6, 22)
        self.clock = (day * 86_400 + hour * 3600).astype(np.int64)
        self._midnight = (day + 1) * 86_400
        self._discover(is_here, day)
        self._decide(is_here)
        self._play(is_here, 1.4 if day % 7 >= 5 else 1.0)

    def events(self, ids: np.ndarray) -> pa.Table:
        who, second, source, action, game = map(np.concatenate, zip(*self._log, strict=True))
        order = np.lexsort((who, second))
        time = parse_instant(START) + second[order] * (DAY // 86_400)
        return pa.table({
            "user": ids[who[order]],
            "time": pa.array(time, pa.timestamp("us")),
            "source": pa.array(SOURCES).take(source[order]),
            "action": pa.array(ACTIONS).take(action[order]),
            "item": pa.array(self.market.names).take(game[order]),
            "category": pa.array(GENRES).take(self.market.genre[game[order]]),
        })  # fmt: skip

    def _discover(self, is_here: np.ndarray, day: int) -> None:
        """Browsing, more of it when bored. The last game looked at may become a wish."""
        boredom = 1 + 1.5 * np.exp(-2 * self.interest.sum(axis=1))
        browses = self.rng.random(self.count) < self.curiosity * boredom
        who = np.flatnonzero(is_here & (browses | (day == self.first_day)))
        shop = self._shop(who)
        while len(who):
            game = self._hear_of(who, day)
            searches = self._happens(who, 0.35)
            self._record(who[searches], shop[searches], SEARCH, game[searches])
            clicks = ~searches | self._happens(who, 0.85)
            self._record(who[clicks], shop[clicks], CLICK, game[clicks])
            wants = clicks & ~self._owns(who, game) & self._happens(who, 0.2 + 0.25 * searches)
            self.wish[who[wants]] = game[wants]
            goes_on = ~wants & self._happens(who, 0.55)
            who, shop = who[goes_on], shop[goes_on]

    def _decide(self, is_here: np.ndarray) -> None:
        """A wish is looked at again, and then installed, kept for another day, or forgotten."""
        who = np.flatnonzero(is_here & (self.wish != NOTHING))
        looks = who[self._happens(who, 0.3)]
        self._record(looks, self._shop(looks), CLICK, self.wish[looks])
        fit = self._fit(who, self.wish[who])
        installs = self._happens(who, 0.45 * fit)
        self._install(who[installs], self.wish[who[installs]], fit[installs])
        self.wish[who[installs | self._happens(who, 0.25)]] = NOTHING

    def _install(self, who: np.ndarray, game: np.ndarray, fit: np.ndarray) -> None:
        slot = np.where(self.library[who] == NOTHING, -1, self.interest[who]).argmin(axis=1)
        is_full = self.library[who, slot] != NOTHING
        self._uninstall(who[is_full], slot[is_full])
        self._record(who, GAMEAPPS, INSTALL, game)
        tries = self._happens(who, 0.9)
        self._record(who[tries], GAMEAPPS, LAUNCH, game[tries])
        self.library[who, slot] = game
        self.interest[who, slot] = fit * self.rng.gamma(1.5, 0.7, len(who))

    def _uninstall(self, who: np.ndarray, slot: np.ndarray) -> None:
        self._record(who, GAMEAPPS, UNINSTALL, self.library[who, slot])
        self.library[who, slot], self.interest[who, slot] = NOTHING, 0

    def _play(self, is_here: np.ndarray, leisure: float) -> None:
        """Interest fades, and now and then flares again for a game that was left installed."""
        rng, is_installed = self.rng, self.library != NOTHING
        self.interest *= np.exp(-1 / self.market.lifetime[self.library])
        self.interest += is_installed * (rng.random(self.library.shape) < 0.004) * 0.6
        total = self.interest.sum(axis=1)
        launches = rng.poisson(is_here * leisure * self.appetite * np.sqrt(total))
        for turn in range(launches.max()):
            who = np.flatnonzero(launches > turn)
            slot = draw_columns(self.interest[who], rng)
            self._record(who, GAMEAPPS, LAUNCH, self.library[who, slot], mean_seconds=900)
        slot, everyone = rng.integers(SLOTS, size=self.count), np.arange(self.count)
        is_stale = is_installed[everyone, slot] & (self.interest[everyone, slot] < 0.1)
        who = np.flatnonzero(is_here & is_stale & self._happens(everyone, 0.25))
        self._uninstall(who, slot[who])

    def _hear_of(self, who: np.ndarray, day: int) -> np.ndarray:
        """Of two games from a genre that they like, the one nearer their style."""
        genres = draw_columns(np.exp(self.lasting_taste[who] + self.mood[who]), self.rng)
        one, other = (self.market.draw(genres, day, self.rng) for _ in range(2))
        return np.where(self._fit(who, one) > self._fit(who, other), one, other)

    def _fit(self, who: np.ndarray, game: np.ndarray) -> np.ndarray:
        genre = self.market.genre[game]
        liking = self.lasting_taste[who, genre] + self.mood[who, genre]
        style = (self.style[who] * self.market.style[game]).sum(axis=1)
        return 1 / (1 + np.exp(1 - 0.5 * liking - 0.7 * style))

    def _random_taste(self) -> np.ndarray:
        shared = self.rng.normal(size=(self.count, 4)) @ self.market.taste_axes
        return shared + self.rng.normal(0, 0.8, shared.shape)

    def _owns(self, who: np.ndarray, game: np.ndarray) -> np.ndarray:
        return (self.library[who] == game[:, None]).any(axis=1)

    def _shop(self, who: np.ndarray) -> np.ndarray:
        return np.where(self._happens(who, self.centre_fraction[who]), GAMECENTER, APPSTORE)

    def _happens(self, who: np.ndarray, probability: float | np.ndarray) -> np.ndarray:
        return self.rng.random(len(who)) < probability

    def _record(
        self,
        who: np.ndarray,
        source: int | np.ndarray,
        action: int,
        game: np.ndarray,
        mean_seconds: int = 40,
    ) -> None:
        codes = (np.full(len(who), code, np.int8) for code in (source, action))
        self._log.append((who, self.clock[who], *codes, game))
        # Late in the evening the gaps shrink, so that no day runs into the next.
        gap = self.rng.exponential(mean_seconds, len(who))
        self.clock[who] += 1 + np.minimum(gap, (self._midnight - self.clock[who]) / 8).astype(int)
