"""The errors that every layer may raise and that the API and the command line turn into a plain message."""


class InputError(Exception):
    """Something that the user gave is wrong. The message names the cause and the fix."""


class NotFoundError(InputError):
    """A name does not match one thing."""


class AmbiguousError(NotFoundError):
    """A name matches several things."""


class ConflictError(InputError):
    """What was to be changed is no longer as the user last saw it."""


class StoreUnavailableError(Exception):
    """The store cannot be reached or written now. Trying again may work."""


class BeyondHorizonError(InputError):
    """A question about a time whose events retention has deleted."""
