"""Which encoding a file's text is in."""

import re
from collections.abc import Iterable
from itertools import islice

import chardetng_py

from novapay_assets.ingestion import zones
from novapay_assets.ingestion.source import Refusal, Source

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
