"""Errors, split by what the caller does next."""


class Error(Exception):
    """Why a call gave no answer."""


class InvalidError(Error, ValueError):
    """The call or its input was wrong, and had no effect."""


class UnavailableError(Error):
    """No allowed path can do this work on this host, or something that it needs is not installed."""


class FailedError(Error):
    """Every allowed path went wrong. A later call tries again."""


class Note(UserWarning):
    """Something that you should know about an answer, or about the store."""
