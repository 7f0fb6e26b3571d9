"""Limits how often a login may fail."""

import threading
from collections.abc import Callable

from limits import parse
from limits.storage import MemoryStorage
from limits.strategies import MovingWindowRateLimiter

from novapay_assets.web.users import User, key_of

# The limit on a name alone is the widest, so that one stranger cannot easily lock a user out.
_NAME_AT_ADDRESS, _ADDRESS, _NAME = map(parse, ("5 per 5 minutes", "30 per 5 minutes", "100 per hour"))


class TooManyFailures(Exception):
    pass


class LoginThrottle:
    def __init__(self) -> None:
        self._failures = MovingWindowRateLimiter(MemoryStorage())
        # Passwords are checked one at a time. That makes the limits exact, and bounds the hash's memory.
        self._lock = threading.Lock()

    def attempt(self, name: str, address: str, authenticate: Callable[[], User | None]) -> User | None:
        limits = {_NAME_AT_ADDRESS: (address, key_of(name)), _ADDRESS: (address,), _NAME: (key_of(name),)}
        with self._lock:
            if not all(self._failures.test(limit, *key) for limit, key in limits.items()):
                raise TooManyFailures
            if user := authenticate():
                self._failures.clear(_NAME_AT_ADDRESS, *limits[_NAME_AT_ADDRESS])
                return user
            for limit, key in limits.items():
                self._failures.hit(limit, *key)
            return None
