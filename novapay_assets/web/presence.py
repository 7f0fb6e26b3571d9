"""Remembers who has which case open."""

import time

# An open page reports every few seconds, so a longer silence means that it was closed.
_SECONDS = 15


class Presence:
    def __init__(self) -> None:
        # For each user, the case that they looked at last, and when.
        self._seen: dict[str, tuple[str, float]] = {}

    def note(self, user: str, case_id: str) -> None:
        self._seen[user] = case_id, time.monotonic()

    def others(self, user: str) -> dict[str, list[str]]:
        """Returns the names of the other users who have each case open."""
        by_case: dict[str, list[str]] = {}
        for name, (case_id, at) in sorted(self._seen.copy().items()):
            if name != user and time.monotonic() - at < _SECONDS:
                by_case.setdefault(case_id, []).append(name)
        return by_case
