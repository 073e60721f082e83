"""The one exception that stands for something the user can put right."""


class UserError(Exception):
    """A mistake in the input or the settings. The message is one line: the cause and the remedy."""
