"""Errors that are shown to a person. Each says what was found, what became of the data, and what to do."""


class NovapayError(Exception):
    """A failure whose message is complete without a traceback."""

    exit_code = 1


class UsageError(NovapayError):
    """Wrong arguments or settings. Nothing was written."""

    exit_code = 2


class InvalidKey(ValueError):
    """Raised by a settings validator to blame one key, given relative to the TOML table that it validates."""

    def __init__(self, why: str, *key: str) -> None:
        super().__init__(why)
        self.key = key
