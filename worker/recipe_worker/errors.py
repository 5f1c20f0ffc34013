class UserError(Exception):
    """Raise this to fail the run with a message that is shown without a traceback."""
