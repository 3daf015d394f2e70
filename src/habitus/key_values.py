"""KEY=VALUE arguments."""

from habitus.errors import HabitusError


def parse_pairs(flag: str, texts: list[str] | None) -> dict[str, str]:
    if malformed := [text for text in texts or [] if "=" not in text]:
        raise HabitusError(f"{flag} takes KEY=VALUE, and {malformed[0]!r} has no '='.")
    return {key.strip(): value for key, _, value in (text.partition("=") for text in texts or [])}
