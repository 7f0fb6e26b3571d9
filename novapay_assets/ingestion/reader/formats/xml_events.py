"""Parses XML as a stream of elements, without expanding entities or reading any other file."""

from collections.abc import Iterator
from typing import IO, Any, NamedTuple
from xml.parsers import expat

from novapay_assets.ingestion.reader import limits
from novapay_assets.ingestion.reader.source import Refusal

_CHUNK_CHARS = 2**16


class Element(NamedTuple):
    """An element whose end tag has been read."""

    # The names of the elements from the root down to this one, without namespace prefixes.
    path: tuple[str, ...]
    line: int
    attributes: dict[str, str]
    text: str


class _Reader:
    def __init__(self) -> None:
        self.ended: list[Element] = []
        self._open: list[Element] = []
        self._texts: list[str] = []
        self.parser = expat.ParserCreate()
        self.parser.buffer_text = True
        self.parser.StartElementHandler, self.parser.EndElementHandler = self._start, self._end
        self.parser.CharacterDataHandler = self._texts.append
        self.parser.StartDoctypeDeclHandler = self._doctype

    def _doctype(self, *_: Any) -> None:
        # A DOCTYPE can declare entities, which could expand without limit or refer to a local file.
        raise Refusal("the XML is not valid here, since it has a DOCTYPE. Download it again.")

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        line, above = self.parser.CurrentLineNumber, self._open[-1].path if self._open else ()
        if len(above) >= limits.MAX_NESTING:
            raise limits.nested_too_deep(line)
        self._open.append(Element((*above, name.rpartition(":")[2]), line, attributes, ""))
        self._texts.clear()

    def _end(self, _name: str) -> None:
        path, line, attributes, _ = self._open.pop()
        self.ended.append(Element(path, line, attributes, "".join(self._texts).strip()))
        self._texts.clear()


def elements(text: IO[str]) -> Iterator[Element]:
    """Yields each element when it ends, so that an element comes after its children."""
    reader, pending_chars = _Reader(), 0
    try:
        chunk = text.read(_CHUNK_CHARS).lstrip()
        while chunk:
            reader.parser.Parse(chunk)
            pending_chars = 0 if reader.ended else pending_chars + len(chunk)
            if pending_chars > limits.MAX_RECORD_CHARS:
                raise limits.record_too_long(reader.parser.CurrentLineNumber)
            yield from reader.ended
            reader.ended.clear()
            chunk = text.read(_CHUNK_CHARS)
        reader.parser.Parse("", True)
        yield from reader.ended
    except expat.ExpatError:
        raise Refusal("the XML is cut short or not valid. Download it again.") from None
