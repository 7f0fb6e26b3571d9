"""Reads the TOML files that people edit, and reports each mistake at its line."""

import difflib
import time
import tomllib
from bisect import bisect_left
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin

from pydantic import BaseModel, ValidationError

from novapay_assets.errors import InvalidKey, UsageError

# How long an editor may take between emptying a file and writing its new text.
_SAVE_SECONDS = 1.0
_MISTAKES_SHOWN = 5

Key = Sequence[str | int]
Model = TypeVar("Model", bound=BaseModel)


def read_saved(file: Path) -> str:
    """Returns the file's text, waiting for a save that is in progress to finish.

    Many editors empty a file and then write it. An empty file is valid, and would mean the defaults.
    """
    while not (text := file.read_text("utf-8-sig")):
        if abs(time.time() - file.stat().st_mtime) > _SAVE_SECONDS:
            break
        time.sleep(0.05)
    return text


def _depth(document: Any, key: Key) -> int:
    """Returns how many of the key's leading parts the document has."""
    for depth, part in enumerate(key):
        if not isinstance(document, dict | list):
            return depth
        if part not in (document if isinstance(document, dict) else range(len(document))):
            return depth
        document = document[part]  # type: ignore[index]
    return len(key)


def _keys_allowed_in(kind: Any, table: Key) -> list[str]:
    """Returns the keys that a TOML table may have, by following the model's annotations down to it."""
    if get_origin(kind) in (Annotated, Union, UnionType):
        return _keys_allowed_in(get_args(kind)[0], table)
    if not table:
        return list(kind.model_fields)
    inner = get_args(kind)[-1] if get_origin(kind) else kind.model_fields[table[0]].annotation
    return _keys_allowed_in(inner, table[1:])


def _dotted(key: Key) -> str:
    return ".".join(map(str, key))


def _mistakes(model: type[BaseModel], failure: ValidationError) -> dict[Key, str]:
    """Returns a message for each wrong key.

    A misspelt key is reported once, although it also leaves the right key missing.
    """
    mistakes: dict[Key, str] = {}
    meant = set()
    for error in failure.errors():
        key = tuple(part for part in error["loc"] if part != "[key]")
        if isinstance(cause := error.get("ctx", {}).get("error"), InvalidKey):
            key += cause.key
        if error["type"] == "extra_forbidden":
            close = difflib.get_close_matches(str(key[-1]), _keys_allowed_in(model, key[:-1]), n=1)
            meant |= {(*key[:-1], name) for name in close}
            mistakes[key] = f'unknown key "{_dotted(key)}"'
            mistakes[key] += f' (did you mean "{close[0]}"?)' if close else ""
        else:
            why = error["msg"].removeprefix("Value error, ")
            mistakes[key] = f"{_dotted(key)}: {why}" if key else why
    return {key: why for key, why in mistakes.items() if key not in meant}


@dataclass(frozen=True)
class TomlFile:
    """The text of a TOML file."""

    text: str
    # What to call the file in a message.
    source: str

    def load(self, model: type[Model]) -> Model:
        """Parses and validates the file, or raises a `UsageError` with the first few mistakes."""
        try:
            return model.model_validate(tomllib.loads(self.text))
        except tomllib.TOMLDecodeError as error:
            raise UsageError(f"{self.source}: {error}") from None
        except ValidationError as error:
            mistakes = list(_mistakes(model, error).items())
        shown = [self._at_line(key, why) for key, why in mistakes[:_MISTAKES_SHOWN]]
        more = [f"and {len(mistakes) - len(shown)} more"] if len(mistakes) > len(shown) else []
        raise UsageError(f"{self.source}, " + "; ".join(shown + more))

    def locate(self, key: Key, why: str) -> str:
        """Returns the message, with its file and line, for a mistake that was found after loading."""
        return f"{self.source}, {self._at_line(key, why)}"

    def _at_line(self, key: Key, why: str) -> str:
        """Prefixes the message with the line of the key, or else of the table that lacks the key.

        The parser keeps no positions, so this searches for the shortest prefix of the file that has the key.
        """
        lines = self.text.split("\n")

        def depth_within(count: int) -> int:
            # The prefix may end inside a list, which a bracket can close, or inside a string, which needs
            # more lines.
            for end in range(count, len(lines) + 1):
                for closing in ("\n", "\n]"):
                    with suppress(tomllib.TOMLDecodeError):
                        return _depth(tomllib.loads("\n".join(lines[:end]) + closing), key)
            return 0

        depth = depth_within(len(lines))
        line = bisect_left(range(len(lines) + 1), depth, key=depth_within)
        return f"line {line}: {why}" if depth else why
