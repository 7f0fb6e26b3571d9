"""Which format a file is in. Each has a module, whose `FileFormat` gives the file's rows."""

from typing import Annotated

from pydantic import Field

from novapay_assets.ingestion.reader.content import Content
from novapay_assets.ingestion.reader.formats import (
    camt,
    delimited,
    ecb_xml,
    json_structure,
    mt940,
    parquet,
    xlsx,
)
from novapay_assets.ingestion.reader.formats.json_document import JsonDocument
from novapay_assets.ingestion.reader.formats.json_lines import JsonLines
from novapay_assets.ingestion.reader.source import SEND_INSTEAD, Refusal, Source

AnyLayout = Annotated[
    delimited.Csv
    | JsonLines
    | JsonDocument
    | xlsx.Workbook
    | parquet.Parquet
    | ecb_xml.EcbXml
    | camt.Camt
    | mt940.Mt940,
    Field(discriminator="format"),
]
_UNREAD = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel workbook",
    b"%PDF-": "a PDF",
    b"\xfd7zXZ": "an xz archive",
    b"7z\xbc\xaf": "a 7z archive",
    b"\x28\xb5\x2f\xfd": "a zstd archive",
    b"Rar!\x1a": "a rar archive",
    b"-----BEGIN PGP": "encrypted",
    b"\x1f\x8b": "an archive in an archive",
}


def layout(content: Content, source: Source) -> AnyLayout:
    """Finds the file's layout from its content alone, since a name's extension is often wrong."""
    start = content.open().read(16)
    if start.startswith(b"PAR1"):
        return parquet.layout(content, source)
    if start.startswith(b"PK\x03\x04"):
        return xlsx.layout(content, source)
    for magic, what in _UNREAD.items():
        if start.startswith(magic):
            raise Refusal(f"it is {what}. {SEND_INSTEAD}")
    encoding = content.encoding(source)
    head = content.head(encoding)
    if head.lstrip().startswith("<") and (source.kind == "bank" or camt.MARK in head):
        return camt.layout(content, encoding, source)
    if head.lstrip().startswith(("<?xml", "<gesmes:")):
        return ecb_xml.layout(content, encoding, source)
    if mt940.is_mt940(head):
        return mt940.layout(content, encoding, source)
    if json_structure.is_json(head, source):
        return json_structure.layout(content, encoding, source)
    return delimited.layout(content, encoding, source)
