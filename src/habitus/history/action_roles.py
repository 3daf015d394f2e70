"""Decides which of a log's actions are launches, installs and uninstalls."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from habitus.errors import HabitusError
from habitus.history.vocabulary import Vocabulary, check_names
from habitus.store.store import SNAPSHOT_ACTION

UNUSED, LAUNCH, INSTALL, UNINSTALL, SNAPSHOT = range(5)
ROLES = {"launch": LAUNCH, "install": INSTALL, "uninstall": UNINSTALL, "snapshot": SNAPSHOT}
USUAL_NAMES = {
    "launch": "launch|open|start|play|run",
    "install": "install|download",
    "uninstall": "uninstall|remove",
    "snapshot": SNAPSHOT_ACTION,
}
# An action called "open" or "start" that is rarer than this is not how the log records use.
MIN_LAUNCH_FRACTION = 0.1


def is_usual_name(role: str, action: str) -> bool:
    usual = rf"((app|game)[\W_]?)?({USUAL_NAMES[role]})(e?d|s|ation)?([\W_]?(app|game))?"
    return bool(re.fullmatch(usual, action, re.IGNORECASE))


def assign_roles(
    named: Mapping[str, Sequence[str] | None], vocabulary: Vocabulary
) -> dict[str, list[str]]:
    """Each role's actions: as named, or else by their usual names. No launches means all others."""
    actions = vocabulary.names["action"].to_pylist()
    taken = [action for names in named.values() for action in set(names or ())]
    if twice := [action for action in taken if taken.count(action) > 1]:
        raise HabitusError(f"The action {twice[0]!r} is given two roles.")
    roles = {}
    for role, names in named.items():
        check_names(role, names or (), "action", actions)
        recognised = [a for a in actions if is_usual_name(role, a) and a not in taken]
        roles[role] = recognised if names is None else list(names)
    # On its own, "remove" or "download" is as likely to be about a basket or a file.
    changes = [action for role in ("install", "uninstall") for action in roles[role]]
    if not any("install" in action.lower() for action in changes):
        roles |= {role: list(named[role] or ()) for role in ("install", "uninstall")}
    if named["launch"] is None and actions:
        usage = vocabulary.usage["action"]
        events = np.bincount(role_of_actions(roles, vocabulary)[usage.codes], usage.events, 2)
        if events[LAUNCH] < MIN_LAUNCH_FRACTION * events[[UNUSED, LAUNCH]].sum():
            roles["launch"] = []
    return roles


def role_of_actions(roles: Mapping[str, Sequence[str]], vocabulary: Vocabulary) -> np.ndarray:
    """The role of each action code. A missing or unseen action, such as a login's, is a launch."""
    role_of = {action: ROLES[role] for role, actions in roles.items() for action in actions}
    other = UNUSED if roles["launch"] else LAUNCH
    return np.array(
        [LAUNCH, *(role_of.get(a, other) for a in vocabulary.names["action"].to_pylist())]
    )


def describe_roles(roles: Mapping[str, Sequence[str]], vocabulary: Vocabulary) -> str:
    unused = vocabulary.names["action"].filter(role_of_actions(roles, vocabulary)[1:] == UNUSED)
    otherwise = {
        "launch": "every other event" if any(roles.values()) else "every event",
        "install": "the first touch of an item",
        "uninstall": "none",
    }
    named = {**roles, "not used": unused.to_pylist()}
    told = {role: ", ".join(names) or otherwise.get(role) for role, names in named.items()}
    return "; ".join(f"{role}: {text}" for role, text in told.items() if text)
