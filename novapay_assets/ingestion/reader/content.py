"""A file's content, out of its archive and as lines of text, a block at a time."""

import codecs
import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import IO, Literal, Self, cast

import chardetng_py

from novapay_assets.ingestion.reader import limits
from novapay_assets.ingestion.reader.limits import MIB
from novapay_assets.ingestion.reader.source import SEND_INSTEAD, Refusal, Source
from novapay_assets.ingestion.values import zones

Archive = Literal["gzip", "zip"]

BLOCK = 4 * MIB
_HEAD_CHARS = 2**16
_UNMARKED_UTF16 = 'If it is UTF-16 with no byte-order mark, set encoding = "utf-16-le" or "utf-16-be".'


def _members(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    """The files that someone meant to pack, without those that their system added."""
    added = (".", "__MACOSX", "Thumbs.db", "desktop.ini")
    return [
        member
        for member in archive.infolist()
        if not member.filename.endswith("/")
        and not any(part.startswith(added) for part in member.filename.split("/") if part.strip("."))
    ]


def is_workbook(data: bytes) -> bool:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return "xl/workbook.xml" in archive.namelist()


@dataclass(frozen=True)
class Content:
    data: bytes
    archive: Archive | None = None

    @classmethod
    def of(cls, data: bytes) -> Self:
        """Reads the data to its end, so that a cut archive is refused whole, and a huge one early."""
        try:
            if data.startswith(b"\x1f\x8b"):
                content = cls(data, "gzip")
            elif data.startswith((b"PK\x03\x04", b"PK\x05\x06")) and not is_workbook(data):
                content = cls(data, "zip")
            else:
                content = cls(data)
            size = lines = 0
            for block in content.blocks():
                if (size := size + len(block)) > limits.MAX_UNPACKED_BYTES:
                    raise limits.too_large()
                if (lines := lines + (block.count(b"\n") or block.count(b"\r"))) > limits.MAX_LINES:
                    raise limits.too_many()
        except (EOFError, OSError, ValueError, NotImplementedError, zlib.error, zipfile.BadZipFile):
            raise Refusal("the archive is cut short or damaged. Have it delivered again.") from None
        return content

    def open(self) -> IO[bytes]:
        stream = io.BytesIO(self.data)
        if self.archive == "gzip":
            return cast(IO[bytes], gzip.GzipFile(fileobj=stream))
        if self.archive is None:
            return stream
        archive = zipfile.ZipFile(stream)
        members = _members(archive)
        if len(members) > 1:
            raise Refusal(f"the zip holds {len(members)} files, not one. Unpack it into landing.")
        if not members:
            return io.BytesIO()
        if members[0].flag_bits & 1:
            raise Refusal("the zip has a password. Unpack it into landing.")
        if members[0].compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise Refusal("the zip uses another method than deflate. Unpack it into landing.")
        if members[0].file_size > limits.MAX_UNPACKED_BYTES:
            raise limits.too_large()
        return archive.open(members[0])

    def whole(self) -> bytes:
        return self.open().read() if self.archive else self.data

    def blocks(self) -> Iterator[bytes]:
        """The content in blocks. Each ends at a line's end, so that no character of UTF-8 is cut."""
        stream = self.open()
        return iter(lambda: stream.read(BLOCK) + stream.readline(MIB), b"")

    def encoding(self, source: Source) -> str:
        """The stated or the detected one. All the text must be in it, but for a cut last character."""
        # A byte-order mark says more than a setting for all of a feed's files.
        stated = None if self.open().read(3) == codecs.BOM_UTF8 else source.settings.encoding
        encoding = stated or detect(self.blocks(), source)
        decoder, line = codecs.getincrementaldecoder(encoding)(), 1
        try:
            for block in self.blocks():
                # A lone surrogate decodes, and cannot be stored.
                line += decoder.decode(block).encode().count(b"\n")
        except UnicodeError as error:
            if isinstance(error, UnicodeDecodeError):
                line += error.object.count(b"\n", 0, error.start)
            advice = (
                "Correct or remove the encoding setting."
                if stated
                else 'Save it as UTF-8, or set encoding, such as encoding = "cp1250". '
                f"If it is no text: {SEND_INSTEAD}"
            )
            unmarked = f" {_UNMARKED_UTF16}" if not stated or stated == "utf-16" else ""
            raise Refusal(f"line {line}: it is not {encoding} text. {advice}{unmarked}") from None
        return encoding

    def head(self, encoding: str) -> str:
        """The first block of the text that is not all blank."""
        stream = self.text(encoding)
        while (head := stream.read(_HEAD_CHARS)).isspace():
            pass
        if head[:200].count("\0") > len(head[:200]) / 4 and head.strip("\0"):
            raise Refusal(f"it is no text. {_UNMARKED_UTF16} Else: {SEND_INSTEAD}")
        return head

    def text(self, encoding: str) -> IO[str]:
        """The text, with every kind of line end as \\n."""
        stream = io.TextIOWrapper(self.open(), encoding, "replace")
        if stream.read(1) == "\ufeff":
            return stream
        stream.seek(0)
        return stream


class Lines:
    """A buffer of a text's next lines. `held[0]` is line `number`."""

    def __init__(self, stream: IO[str]) -> None:
        self._stream = stream
        self.held: list[str] = []
        self.number = 1

    def more(self) -> bool:
        block = self._stream.read(BLOCK)
        if not block:
            return False
        lines = (block + self._stream.readline(limits.MAX_RECORD_CHARS + 1)).removesuffix("\n").split("\n")
        if (
            len(block) >= min(BLOCK, limits.MAX_RECORD_CHARS)
            and max(map(len, lines)) > limits.MAX_RECORD_CHARS
        ):
            at = next(at for at, line in enumerate(lines) if len(line) > limits.MAX_RECORD_CHARS)
            raise limits.too_long(self.number + len(self.held) + at)
        self.held += lines
        return True

    def block(self, most: int) -> list[str]:
        """The next lines, which stay held until dropped. Empty at the end."""
        return self.held[:most] if self.held or self.more() else []

    def drop(self, count: int) -> None:
        del self.held[:count]
        self.number += count


_SAMPLE_LINES = 500
_SAMPLE_BYTES = 2**16
# The detector answers with the web's names. These mean more there than Python's codecs of the same name.
_CODECS = {
    "shift_jis": "cp932",
    "euc-kr": "cp949",
    "gbk": "gb18030",
    "big5": "big5hkscs",
    "windows-874": "cp874",
}
# What UTF-8's accents and alphabets look like in a code page, such as Ã© for é.
_GARBLED = re.compile(
    rb"(?:^|[\0-\x7f])(?:[\xc3-\xc5][\x80-\xbf]|(?:[\xd0\xd1][\x80-\xbf]|[\xe2-\xe9][\x80-\xbf]{2}){2})"
)


def _country(source: Source) -> bytes:
    """As a top-level domain. With no hint at all, a lone £ would be read as Polish."""
    country = zones.country_of(source.settings.timezone or "") or zones.country_of(source.timezone) or "US"
    return country.replace("GB", "UK").lower().encode()


def detect(blocks: Iterable[bytes], source: Source) -> str:
    """By the first lines that are not plain ASCII."""
    lines = (line for block in blocks if not block.isascii() for line in block.splitlines(keepends=True))
    sample = list(islice((line for line in lines if not line.isascii()), _SAMPLE_LINES))
    if sample and sample[0].startswith((b"\xff\xfe", b"\xfe\xff")):
        return "utf-16"
    # An upload may have stopped inside a character, and so may a long line where it is cut here.
    whole = b"".join(line for line in sample if line.endswith((b"\n", b"\r"))) or b"".join(sample)
    text = whole[:_SAMPLE_BYTES].rpartition(b",")[0] if len(whole) > _SAMPLE_BYTES else whole
    name = chardetng_py.detect(text, allow_utf8=True, tld=_country(source)).lower()
    if name.startswith(("windows-", "iso-")) and _GARBLED.search(text):
        raise Refusal(f'it mixes UTF-8 with another encoding. Save it as UTF-8, or set encoding = "{name}".')
    return _CODECS.get(name, name)
