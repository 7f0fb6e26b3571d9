"""Walks a JSON text of any size, and holds only one record at a time."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import IO, Any, Literal, NamedTuple

from novapay_assets.ingestion.reader import limits
from novapay_assets.ingestion.reader.content import BLOCK, Content
from novapay_assets.ingestion.reader.formats.json_record import DECODER, JsonLayout, Objects
from novapay_assets.ingestion.reader.rows import Rows
from novapay_assets.ingestion.reader.source import Refusal, Source

_TOKEN = re.compile(r"[^\s\0\x1a\ufeff]")
_WINDOWS = (2**11, 2**16, limits.MAX_RECORD_CHARS)
_AT_ONCE = 128


class Item(NamedTuple):
    """A value in a list. The start of a list is an item with no text, so that an empty list is seen too."""

    # The dotted path of the list that holds the value. It is empty at the top level.
    path: str
    line: int
    raw: str
    value: Any


class Document:
    def __init__(self, stream: IO[str]) -> None:
        self._stream, self._ended = stream, False
        self._text, self._at, self._line = "", 0, 1
        self.outer_values = 0
        # The plain values that stand outside all lists, by their path. A path has one for each document.
        self.envelope: dict[str, list[Any]] = {}

    def _advance(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _next(self) -> str:
        """Moves to the next token, and gives its first character. The longest record fits in the buffer."""
        while True:
            if not self._ended and len(self._text) - self._at <= limits.MAX_RECORD_CHARS:
                more = self._stream.read(BLOCK)
                self._text, self._at, self._ended = self._text[self._at :] + more, 0, not more
                continue
            token = _TOKEN.search(self._text, self._at)
            if token and token.start() == self._at:
                return token[0]
            if token is None and self._ended:
                return ""
            self._advance(token.start() if token else len(self._text))

    def _takes(self, mark: str) -> bool:
        found = self._next() == mark
        self._at += found
        return found

    def _broken(self) -> Refusal:
        return Refusal(f"line {self._line}: the JSON is cut short or not valid. Have it delivered again.")

    def _item(self, path: str) -> Item:
        self._next()
        # The decoder sees a limited slice, so that one huge value is refused before it fills the memory.
        for size in _WINDOWS:
            window = self._text[self._at : self._at + size + 1]
            try:
                value, end = DECODER.raw_decode(window)
            except RecursionError:
                raise limits.too_deep(self._line) from None
            except json.JSONDecodeError as error:
                cut_by_window = error.pos >= size - 16 or error.msg.startswith("Unterminated")
                if len(window) > size and cut_by_window:
                    continue
                self._advance(self._at + error.pos)
                raise self._broken() from None
            if end <= size:
                item = Item(path, self._line, window[:end], value)
                self._advance(self._at + end)
                return item
        raise limits.too_long(self._line)

    def _members(self, closer: str) -> Iterator[None]:
        while not self._takes(closer):
            yield
            if not self._takes(",") and self._next() != closer:
                raise self._broken()

    def _walk(self, path: str, depth: int) -> Iterator[Item]:
        if depth > limits.MAX_NESTING:
            raise limits.too_deep(self._line)
        if self._takes("["):
            yield Item(path, self._line, "", None)
            for _ in self._members("]"):
                yield self._item(path)
        elif self._takes("{"):
            for _ in self._members("}"):
                name = self._item(path).value
                if type(name) is not str or not self._takes(":"):
                    raise self._broken()
                yield from self._walk(f"{path}.{name}" if path else name, depth + 1)
        else:
            value = self._item(path).value
            if len(self.envelope) < limits.MAX_FIELDS:
                self.envelope.setdefault(path, []).append(value)

    def items(self, whole_objects: bool) -> Iterator[Item]:
        """The items of each list that is in no other list. With `whole_objects`, a top object is an item."""
        while first := self._next():
            if first not in "[{":
                raise self._broken()
            self.outer_values += 1
            yield from [self._item("")] if whole_objects and first == "{" else self._walk("", 1)


class JsonDocument(JsonLayout, frozen=True):
    format: Literal["json"] = "json"
    # The dotted path of the list of records. Empty where they stand at the top.
    records: str = ""
    # Whether it is a page that says that more follow.
    has_more: bool | None = None
    count: int | None = None

    @property
    def stated_records(self) -> int | None:
        return self.count

    def _listed(self, document: Document) -> Iterator[tuple[int, str, Any]]:
        lists = 0
        for path, line, raw, value in document.items(whole_objects=not self.records):
            if path in ("", self.records):
                lists += not raw
                if raw:
                    yield line, raw, value
        if self.records and lists < document.outer_values:
            raise Refusal(
                f'not each of its JSON documents has a list at "{self.records}". Send one kind in a file.'
            )

    def scan(self, content: Content, source: Source) -> Iterator[Rows]:
        objects, items = Objects(source.trailer), self._listed(Document(content.text(self.encoding)))
        while some := list(islice(items, _AT_ONCE)):
            if not (rows := objects.alike(*zip(*some, strict=True))):
                for item in some:
                    objects.add(*item)
            yield rows or objects.rows.take()

    def describe(self) -> list[str]:
        return [*super().describe(), *([f'records in "{self.records}"'] if self.records else ())]
