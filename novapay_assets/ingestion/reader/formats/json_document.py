"""Reads the records from a JSON array or document of any size, without loading the whole text."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import IO, Any, Literal, NamedTuple

from novapay_assets.ingestion.reader import limits
from novapay_assets.ingestion.reader.content import BLOCK, Content
from novapay_assets.ingestion.reader.formats.json_record import DECODER, JsonFormat, ObjectReader
from novapay_assets.ingestion.reader.rows import Rows
from novapay_assets.ingestion.reader.source import Refusal, Source

_TOKEN = re.compile(r"[^\s\0\x1a\ufeff]")
# The lengths of text that are given to the decoder in turn, until a value fits.
_WINDOWS = (2**11, 2**16, limits.MAX_RECORD_CHARS)
_RECORDS_PER_BLOCK = 128


class Item(NamedTuple):
    """One value in a list.

    The start of a list is also an item, with an empty `raw`, so that an empty list is noticed too.
    """

    # The dotted path of the list that holds the value. It is empty at the top level.
    path: str
    line: int
    raw: str
    value: Any


class Document:
    """A streaming parser that walks the outer structure of a JSON text and decodes each item of its lists."""

    def __init__(self, stream: IO[str]) -> None:
        self._stream, self._ended = stream, False
        self._text, self._at, self._line = "", 0, 1
        self.top_level_values = 0
        # The scalar values outside all lists, by path. A path has one value for each top-level document.
        self.envelope: dict[str, list[Any]] = {}

    def _advance(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _peek(self) -> str:
        """Moves to the next token, and returns its first character, or "" at the end.

        It keeps enough text in the buffer for the longest record that is allowed.
        """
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

    def _consume(self, mark: str) -> bool:
        """Moves past the next token if it is `mark`, and returns whether it was."""
        found = self._peek() == mark
        self._at += found
        return found

    def _invalid(self) -> Refusal:
        return Refusal(f"line {self._line}: the JSON is cut short or not valid. Have it delivered again.")

    def _item(self, path: str) -> Item:
        """Decodes the next value whole."""
        self._peek()
        # The decoder sees a limited slice, so that one huge value is refused before it fills the memory.
        for size in _WINDOWS:
            window = self._text[self._at : self._at + size + 1]
            try:
                value, end = DECODER.raw_decode(window)
            except RecursionError:
                raise limits.nested_too_deep(self._line) from None
            except json.JSONDecodeError as error:
                cut_by_window = error.pos >= size - 16 or error.msg.startswith("Unterminated")
                if len(window) > size and cut_by_window:
                    continue
                self._advance(self._at + error.pos)
                raise self._invalid() from None
            if end <= size:
                item = Item(path, self._line, window[:end], value)
                self._advance(self._at + end)
                return item
        raise limits.record_too_long(self._line)

    def _members(self, closer: str) -> Iterator[None]:
        """Yields once for each member of a list or an object, which the caller must then consume."""
        while not self._consume(closer):
            yield
            if not self._consume(",") and self._peek() != closer:
                raise self._invalid()

    def _walk(self, path: str, depth: int) -> Iterator[Item]:
        """Yields the items of the lists in the next value, and adds its other values to `envelope`."""
        if depth > limits.MAX_NESTING:
            raise limits.nested_too_deep(self._line)
        if self._consume("["):
            yield Item(path, self._line, "", None)
            for _ in self._members("]"):
                yield self._item(path)
        elif self._consume("{"):
            for _ in self._members("}"):
                name = self._item(path).value
                if type(name) is not str or not self._consume(":"):
                    raise self._invalid()
                yield from self._walk(f"{path}.{name}" if path else name, depth + 1)
        else:
            value = self._item(path).value
            if len(self.envelope) < limits.MAX_FIELDS:
                self.envelope.setdefault(path, []).append(value)

    def items(self, whole_objects: bool) -> Iterator[Item]:
        """Yields the items of each outermost list. With `whole_objects`, a top-level object is one item."""
        while first := self._peek():
            if first not in "[{":
                raise self._invalid()
            self.top_level_values += 1
            yield from [self._item("")] if whole_objects and first == "{" else self._walk("", 1)


class JsonDocument(JsonFormat, frozen=True):
    """JSON whose records are the items of a list, or are top-level objects that span several lines."""

    format: Literal["json"] = "json"
    # The dotted path of the list of records. It is empty if the records are at the top level.
    records: str = ""
    # Whether the file is a page of an API's response that says that more pages follow.
    has_more: bool | None = None
    # The number of records that the document declares.
    count: int | None = None

    @property
    def stated_records(self) -> int | None:
        return self.count

    def _records(self, document: Document) -> Iterator[tuple[int, str, Any]]:
        """Yields each record's line number, text and value."""
        lists = 0
        for path, line, raw, value in document.items(whole_objects=not self.records):
            if path in ("", self.records):
                lists += not raw
                if raw:
                    yield line, raw, value
        if self.records and lists < document.top_level_values:
            raise Refusal(
                f'not each of its JSON documents has a list at "{self.records}". Send one kind in a file.'
            )

    def scan(self, content: Content, source: Source) -> Iterator[Rows]:
        objects, items = ObjectReader(source.trailer), self._records(Document(content.text(self.encoding)))
        while block := list(islice(items, _RECORDS_PER_BLOCK)):
            yield objects.read_values(*zip(*block, strict=True))

    def describe(self) -> list[str]:
        return [*super().describe(), *([f'records in "{self.records}"'] if self.records else ())]
