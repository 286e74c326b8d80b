"""The one exception that users see."""


class NetvizError(Exception):
    """A failure that the user can cause and mend; the message says how."""
