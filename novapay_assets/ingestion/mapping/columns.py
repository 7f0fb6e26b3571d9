"""Which of a file's fields are which of our columns."""

import re
import unicodedata
from collections.abc import Callable, Collection, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC
from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from novapay_assets.folders import FOLDERS, Reading
from novapay_assets.ingestion.reader.rows import SPACES
from novapay_assets.ingestion.reader.source import Refusal, Source
from novapay_assets.ingestion.values import zones
from novapay_assets.ingestion.values.currencies import exponents


def _read_as(*ways: Reading) -> tuple[str, ...]:
    names = (each.name for folder in FOLDERS.values() for each in folder.columns if each.read_as in ways)
    return tuple(dict.fromkeys(names))


# Each entry is one column, or a choice of them.
REQUIRED = {
    kind: tuple(
        (column.name, *(other.name for other in folder.columns if other.instead_of == column.name))
        for column in folder.columns
        if column.required
    )
    for kind, folder in FOLDERS.items()
}
IDS, NUMBERS, TIMES = _read_as("id"), _read_as("amount", "rate"), _read_as("time", "date")
# In these a card's number says who, so it becomes a token where it would otherwise be masked.
TOKENISED = ("customer_id", "value")
# In `columns`, "Date + Time" makes one value of two fields, and "Credit - Debit" one amount.
JOIN, LESS = " + ", " - "
# "Gross | Brutto" takes the first that the file has.
OR = " | "
# A fee is the sum of its parts, and a report has only the parts that its account is charged.
SUMMED = "provider_fee"
# What a field that gives each row's time zone is called, unless it is somebody's own.
_ZONE_NAME = (
    r"timezone|^tz$|(tz|utc|gmt)offset|fuseauhoraire|zeitzone|zonahoraria|fusoh?orario|tijdzone|^zone$"
)
_SOMEBODY = "customer user payer shopper buyer client device browser ip billing shipping"
# How the name of a column with a blank header starts.
UNNAMED = "column #"
# All the currency columns of a wide table of rates, which share one decimal mark.
QUOTES = "*"


def unaccented(text: str) -> str:
    if text.isascii():
        return text
    return "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))


@lru_cache(8192)
def words(name: str) -> tuple[str, ...]:
    """A name's words, whatever its case, accents and punctuation. A repeated name's `#2` is left out."""
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})|#\d+$", " ", unaccented(name))
    return tuple(re.findall(r"[^\W_]+", spaced.casefold()))


@lru_cache(8192)
def key(name: str) -> str:
    return "".join(words(name)) or name.strip()


@dataclass(frozen=True)
class ColumnMapping:
    """Ours, to the fields that give it: several where JSON records spell it in several ways."""

    fields: dict[str, tuple[str, ...]]
    joined: frozenset[str]
    # By our column, the joined fields that count against the others.
    subtracted: dict[str, tuple[str, ...]]
    # The ECB's layout: a date, then a column of units per euro for each currency.
    quoted: tuple[str, ...]
    unplaced: tuple[str, ...]

    def of(self, ours: Iterable[str]) -> list[str]:
        return [name for column in ours for name in self.fields.get(column, ())]

    def origins(self, ours: str) -> tuple[str, ...]:
        """What gives one of our columns, by name. Joined fields count as one."""
        names = self.fields.get(ours, ())
        if ours not in self.joined:
            return names
        rest = "".join((LESS if name in self.subtracted.get(ours, ()) else JOIN) + name for name in names[1:])
        return (names[0] + rest,)

    def cells(self, ours: str, columns: Mapping[str, pa.Array]) -> dict[str, pa.Array]:
        """The cells of each of its origins."""
        names = self.fields.get(ours, ())
        if ours not in self.joined:
            return {name: columns[name] for name in names}
        # Two numbers must never read as one.
        between = "|" if ours in NUMBERS else " "
        parts = [pc.utf8_trim(columns[name], SPACES) for name in names]
        joined = pc.binary_join_element_wise(*parts, between, null_handling="replace")
        return {self.origins(ours)[0]: pc.utf8_trim(joined, between)}


def _difference(theirs: str, find: Callable[[str], tuple[str, ...]]) -> tuple[str, str] | None:
    """The two fields of "Credit - Debit". Either name may have a dash of its own."""
    for dash in re.finditer(LESS, theirs):
        if (first := find(theirs[: dash.start()])) and (second := find(theirs[dash.end() :])):
            return first[0], second[0]
    return None


def field_named(theirs: str, names: Collection[str]) -> str | None:
    """The field that a setting names, however the file spells it."""
    return next((name for each in theirs.split(OR) for name in names if key(name) == key(each)), None)


def _named_with_zone(
    names: Iterable[str], spellings: Iterable[str], taken: Container[str]
) -> tuple[str, ...]:
    wanted = set(map(key, spellings))
    return tuple(name for name in names if name not in taken and key(zones.in_name(name, UTC)[0]) in wanted)


@lru_cache(256)
def _place(
    names: tuple[str, ...],
    kind: str,
    mapped: tuple[tuple[str, str], ...],
    without: tuple[str, ...],
    ignored: tuple[str, ...],
) -> ColumnMapping:
    by_key: dict[str, tuple[str, ...]] = {}
    for name in names:
        by_key[key(name)] = (*by_key.get(key(name), ()), name)

    def find(theirs: str) -> tuple[str, ...]:
        return (theirs,) if theirs in names else by_key.get(key(theirs), ())

    fields: dict[str, tuple[str, ...]] = {}
    joined: set[str] = set()
    subtracted: dict[str, tuple[str, ...]] = {}
    for ours, choices in mapped:
        for theirs in [choices] if choices in names else choices.split(OR):
            if ours in fields or ours in without:
                break
            if difference := _difference(theirs, find) if ours in NUMBERS and theirs not in names else None:
                fields[ours], subtracted[ours] = difference, difference[1:]
                joined.add(ours)
            elif JOIN in theirs and theirs not in names:
                parts = [find(part) for part in theirs.split(JOIN)]
                if (any if ours == SUMMED else all)(parts):
                    fields[ours] = tuple(part[0] for part in parts if part)
                    joined.add(ours)
            elif found := find(theirs):
                fields[ours] = found
    # A field that is only a part of a joined value still gives the column of its own name.
    taken = {name for ours, found in fields.items() if ours not in joined for name in found}
    # To ignore a fee's field is to take its sign as it is.
    taken |= {name for each in ignored if key(each) != key(SUMMED) for name in find(each)}
    without += tuple(ours for ours, theirs in mapped if not theirs)
    for column in FOLDERS[kind].columns:
        ours = column.name
        # A mapped money or id column has no stand-in: a field that bears our name may mean something else.
        if ours in fields or ours in without or (kind == "transactions" and ours in dict(mapped)):
            continue
        spellings = (ours, *column.also)
        found = tuple(name for each in spellings for name in by_key.get(key(each), ()) if name not in taken)
        if not found and ours in TIMES:
            found = _named_with_zone(names, spellings, taken)
        if found:
            fields[ours] = found
    quoted: tuple[str, ...] = ()
    if kind == "fx" and "currency" not in fields and (dates := fields.get("rate_date") or by_key.get("date")):
        codes = tuple(name for name in names if re.fullmatch("[A-Za-z]{3}", name) and name not in taken)
        if any(code.upper() in exponents() for code in codes) and not {"rate", "per_eur"} & set(fields):
            fields, quoted = {"rate_date": dates}, codes
    placed = {name for found in fields.values() for name in found} | set(quoted)
    unplaced = tuple(name for name in names if name not in placed)
    return ColumnMapping(fields, frozenset(joined), subtracted, quoted, unplaced)


def place(names: Iterable[str], source: Source) -> ColumnMapping:
    mapped, ignored = tuple(source.settings.columns.items()), tuple(source.settings.ignore)
    return _place(tuple(names), source.kind, mapped, source.later_columns, ignored)


def unread(mapping: ColumnMapping, source: Source) -> list[str]:
    """The fields that give no column, and of which no setting says anything."""
    settings = source.settings
    conditions = (name for each in settings.overrides for name in (*each.when, *each.unless))
    # With `columns = { type = "" }`, a field named type is said to mean something else.
    named = (
        *settings.ignore,
        *conditions,
        *(ours for ours, theirs in settings.columns.items() if not theirs),
    )
    known = {key(each) for name in named for each in name.split(OR)}
    return [name for name in mapping.unplaced if key(name) not in known]


def zone_field(mapping: ColumnMapping, source: Source) -> str | None:
    """The field that gives each row's time zone. In a file of customers, such a field is an attribute."""
    if (stated := source.settings.timezone_column) is not None or source.kind != "transactions":
        return field_named(stated, mapping.unplaced) if stated else None
    ignored = set(map(key, source.settings.ignore))
    own = (
        name
        for name in mapping.unplaced
        if key(name) not in ignored and not set(words(name)) & set(_SOMEBODY.split())
    )
    fields = [name for name in own if re.search(_ZONE_NAME, key(name))]
    return min(fields, key=lambda name: (key(name) == "zone", "offset" in key(name), len(name)), default=None)


def found(mapping: ColumnMapping, source: Source) -> int:
    """How many of the required columns the file itself has."""
    if mapping.quoted:
        return len(REQUIRED["fx"])
    return sum(any(ours in mapping.fields for ours in choice) for choice in REQUIRED[source.kind])


def lacking(mapping: ColumnMapping, source: Source) -> list[tuple[str, ...]]:
    given = {*mapping.fields, *source.settings.defaults, *["transaction_id"] * bool(source.settings.id_from)}
    return [] if mapping.quoted else [each for each in REQUIRED[source.kind] if not given & set(each)]


class Unsure(Refusal):
    """Settings for the file's fields would settle it. `feed try` advises on these `names`."""

    def __init__(self, message: str, names: Sequence[str]) -> None:
        super().__init__(message)
        self.names = list(names)

    def __reduce__(self) -> tuple[type[Refusal], tuple[str]]:
        return Refusal, (str(self),)


class Unplaced(Unsure):
    """A required column is missing."""

    def __init__(self, names: Sequence[str], source: Source, line: int | None = None) -> None:
        missing = lacking(place(names, source), source) or list(REQUIRED[source.kind])
        mapped = source.settings.columns
        wanted = ", ".join(" or ".join(f'"{mapped.get(n, n)}"' for n in choice) for choice in missing)
        # Without a header these would be a record's values, so none with a digit is shown.
        shown = [name[:40] for name in names if name.isprintable() and not re.search(r"\d", name)]
        listed = ", ".join(shown[:12]) + (", …" if len(names) > len(shown[:12]) and shown else "")
        super().__init__(
            (f"line {line}: " if line else "")
            + f"no column {wanted} (found: {listed or 'no names'}). "
            + f'Name the field that holds it, as in columns = {{ {missing[0][0]} = "their name" }}, '
            + "or give it in defaults.",
            names,
        )


# What a spreadsheet makes of a long id. The lost digits cannot be had back, so it is unreadable.
ROUNDED_ID = r"^[0-9](?:[.,][0-9]+[Ee]|E)\+[0-9]{2,3}$"
