"""Errors meant for a person: what was found, what became of the data, and what to do next."""


class NovapayError(Exception):
    """A failure whose message is complete without a traceback."""

    exit_code = 1


class UsageError(NovapayError):
    """Wrong arguments or settings. Nothing was written."""

    exit_code = 2


class InvalidKey(ValueError):
    """For a validator of settings that faults one key. The key is relative to the table that it validates."""

    def __init__(self, why: str, *key: str) -> None:
        super().__init__(why)
        self.key = key
