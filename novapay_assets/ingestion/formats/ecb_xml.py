"""The ECB's reference rates in XML, as the wide table that its CSV files are."""

from collections.abc import Iterator
from typing import Any, Literal
from xml.parsers import expat

from novapay_assets.ingestion import limits
from novapay_assets.ingestion.content import Content
from novapay_assets.ingestion.formats.layout import Layout
from novapay_assets.ingestion.rows import Gatherer, Rows
from novapay_assets.ingestion.source import SEND_INSTEAD, Refusal, Source

# The whole history is below 10 MiB, and holds some 7,000 days.
_MOST_BYTES = 64 * limits.MIB


def _days(content: Content) -> list[tuple[int, dict[str, str]]]:
    days: list[tuple[int, dict[str, str]]] = []
    parser, size = expat.ParserCreate(), 0

    def element(_name: str, attributes: dict[str, str]) -> None:
        code = attributes.get("currency", "")
        if "time" in attributes:
            days.append((parser.CurrentLineNumber, {"Date": attributes["time"]}))
        elif days and len(code) == 3 and code.isalpha():
            days[-1][1][code] = attributes.get("rate", "")

    def doctype(*_: Any) -> None:
        # The ECB's files have no doctype, and the entities of one could expand without end.
        raise expat.ExpatError

    parser.StartElementHandler, parser.StartDoctypeDeclHandler = element, doctype
    try:
        for block in content.blocks():
            if (size := size + len(block)) > _MOST_BYTES:
                raise Refusal(f"it is XML above the limit of {_MOST_BYTES // limits.MIB} MiB. {SEND_INSTEAD}")
            parser.Parse(block)
        parser.Parse(b"", True)
    except expat.ExpatError:
        raise Refusal("the XML is cut short or not valid. Download it again.") from None
    return days


class EcbXml(Layout, frozen=True):
    format: Literal["xml"] = "xml"

    @property
    def point_is_decimal(self) -> bool:
        return True

    def scan(self, content: Content, source: Source) -> Iterator[Rows]:
        rows = Gatherer()
        for line, day in _days(content):
            rows.add(line, "", dict.fromkeys(self.columns, "") | day)
            if rows.full:
                yield rows.take()
        yield rows.take()


def layout(content: Content, source: Source) -> EcbXml:
    names = {name: None for _, day in (_days(content) if source.kind == "fx" else ()) for name in day}
    if len(names) < 2:
        raise Refusal(f"it is XML, which is read only for the ECB's rates. {SEND_INSTEAD}")
    return EcbXml(columns=tuple(names))
