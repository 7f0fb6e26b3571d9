"""Keeps the web app's users in the home's users.json, which only its owner can read."""

import os
import re
import secrets
import tempfile
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from argon2 import PasswordHasher
from argon2.exceptions import InvalidHashError, VerificationError
from filelock import FileLock
from pydantic import BaseModel, Field, ValidationError

from novapay_assets.errors import UsageError
from novapay_assets.settings import Home
from novapay_assets.web import ROLES

# A name becomes part of a folder's name in landing, so it has no slash.
NAME = re.compile(r"\w([\w.@+' -]{0,48}\w)?\Z")
NAME_RULE = "A name has up to 50 letters and digits, with spaces or . @ + ' - between them."
SHORTEST_PASSWORD, LONGEST_PASSWORD = 8, 1000
PASSWORD_RULE = f"A password has from {SHORTEST_PASSWORD} to {LONGEST_PASSWORD:,} characters."
_HASHER = PasswordHasher()


class User(BaseModel):
    name: str
    roles: list[str]
    password_hash: str
    # A session is valid only while it holds this value, so a new value ends all the user's sessions.
    session_key: str = Field(default_factory=secrets.token_urlsafe)


class _Stored(BaseModel):
    # The key that signs the session cookies and the forms' tokens.
    secret: str = Field(default_factory=secrets.token_urlsafe)
    users: dict[str, User] = {}


def key_of(name: str) -> str:
    """Returns the form in which names are compared, which ignores letter case."""
    return unicodedata.normalize("NFC", name).strip().casefold()


def _normalised(password: str) -> str:
    # A terminal and a browser may encode an accented letter differently.
    return unicodedata.normalize("NFC", password)


@cache
def _unknown_users_hash() -> str:
    return _HASHER.hash(secrets.token_urlsafe())


class Users:
    """The file is read at each call, so a running server sees a change at once."""

    def __init__(self, home: Home) -> None:
        self._file = home.users_file

    def _read(self) -> _Stored:
        try:
            return _Stored.model_validate_json(self._file.read_bytes())
        except FileNotFoundError:
            return _Stored()
        except ValidationError:
            raise UsageError(
                f"{self._file} is damaged. Restore it, or remove it and add the users again."
            ) from None

    @contextmanager
    def _changing(self) -> Iterator[_Stored]:
        with FileLock(f"{self._file}.lock"):
            yield (stored := self._read())
            # A temporary file is created for its owner alone.
            with tempfile.NamedTemporaryFile(
                "w", encoding="utf-8", dir=self._file.parent, delete=False
            ) as new:
                new.write(stored.model_dump_json(indent=2))
                new.flush()
                os.fsync(new.fileno())
            Path(new.name).replace(self._file)

    def secret(self) -> str:
        if self._file.exists():
            return self._read().secret
        with self._changing() as stored:
            return stored.secret

    def all(self) -> list[User]:
        return [user for _, user in sorted(self._read().users.items())]

    def named(self, name: str) -> User | None:
        return self._read().users.get(key_of(name))

    def add(self, name: str, password: str, roles: Iterable[str], *, replace: bool = False) -> User:
        if not NAME.match(name):
            raise UsageError(NAME_RULE)
        if not SHORTEST_PASSWORD <= len(password) <= LONGEST_PASSWORD:
            raise UsageError(PASSWORD_RULE)
        hashed = _HASHER.hash(_normalised(password))
        user = User(name=name, roles=sorted(set(roles), key=ROLES.index), password_hash=hashed)
        with self._changing() as stored:
            if key_of(name) in stored.users and not replace:
                raise UsageError(f"{name} is a user already. For new roles or a new password, add --replace.")
            stored.users[key_of(name)] = user
        return user

    def remove(self, name: str) -> None:
        with self._changing() as stored:
            if not stored.users.pop(key_of(name), None):
                raise UsageError(f"There is no user {name}. `novapay user list` names them.")

    def end_sessions(self, name: str) -> None:
        with self._changing() as stored:
            if user := stored.users.get(key_of(name)):
                user.session_key = secrets.token_urlsafe()

    def authenticate(self, name: str, password: str) -> User | None:
        """Returns the user if the password is theirs. An unknown name takes as long as a wrong password."""
        user = self.named(name)
        try:
            _HASHER.verify(user.password_hash if user else _unknown_users_hash(), _normalised(password))
        except (VerificationError, InvalidHashError):
            return None
        return user
