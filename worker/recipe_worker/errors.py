class UserError(Exception):
    """A failure whose message says all that there is to say, so that it is shown without a traceback."""
