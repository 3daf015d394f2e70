"""The one error that Habitus raises on purpose."""


class HabitusError(Exception):
    """A problem that the user can put right. The message names the cause and the remedy."""
