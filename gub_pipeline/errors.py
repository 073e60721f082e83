"""The one exception that stands for something the user can put right."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(Exception):
    """A mistake in the input or the settings. The message is one line: the cause and the remedy."""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence to append to a message, naming the nearest of the known names."""
    nearest = get_close_matches(name, list(known), n=1, cutoff=0)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""
