"""The card promise: no card's number or security code gets past this module."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce

import pyarrow as pa
import pyarrow.compute as pc

from novapay_assets.ingestion.cards import card_like_ids, detection
from novapay_assets.ingestion.mapping.columns import IDS, NUMBERS, TIMES, TOKENISED, ColumnMapping, place
from novapay_assets.ingestion.mapping.conventions import Conventions
from novapay_assets.ingestion.mapping.values import Values
from novapay_assets.ingestion.reader.rows import Rows, each_distinct, matches
from novapay_assets.ingestion.reader.source import Source
from novapay_assets.ingestion.values.currencies import exponents
from novapay_assets.lake.schema import TEXT

# An id may look like a card. But a sentence in an id, amount or date column is none of these.
# The first sieve spares most columns the second, whose letters take a millisecond to compile.
_SENTENCE = r"[\d -]{13}", r"\d\d\d[ -]\d\d\d\d[ -]\d\d\d\d.*\pL|\pL [\d -]{13,}"
# 30032025103000 has a card's prefix, and only waits for its date_format.
_DAY_FIRST = r"^\s*3[01](0[1-9]|1[0-2])20[0-9]{2}[0-2][0-9]([0-5][0-9]){2}\s*$"
_SHAPES = {"number": r"[0-9*xX•]{4}.*[0-9]{4}", "code": rf"{detection.BARE_CODE}|^\s*[*xX•]+\s*$"}


def _where(cells: pa.Array, suspect: pa.Array, hide: Callable[[str], str]) -> pa.Array:
    if not suspect.true_count:
        return cells
    return pc.replace_with_mask(cells, suspect, each_distinct(cells.filter(suspect), hide, TEXT))


def _sifted(cells: pa.Array, sieves: Sequence[str], hide: Callable[[str], str]) -> pa.Array:
    """Hides what passes every sieve. Each distinct value is tried once: most columns have few."""
    suspects = cells.unique()
    for sieve in sieves:
        if not len(suspects := suspects.filter(matches(suspects, sieve))):
            return cells
    return _where(cells, pc.is_in(cells, suspects), hide)


def _any(flags: Iterable[pa.Array], count: int) -> pa.Array:
    return reduce(pc.or_, flags, pa.repeat(False, count))


def _last_four(cells: pa.Array) -> pa.Array:
    trimmed = pc.utf8_rtrim_whitespace(cells)
    starred = pc.replace_substring_regex(trimmed, r"\p{Nd}", "*")
    ends = pc.utf8_slice_codeunits(starred, 0, -4), pc.utf8_slice_codeunits(trimmed, -4)
    # A cell with more than one number may end with the security code, and keeps no digit.
    alone = matches(trimmed, r"^[^0-9]*(?:[0-9]{0,15}|(?:[0-9][^0-9]*){0,12})[0-9]{4}$")
    hidden = pc.if_else(alone, pc.binary_join_element_wise(*ends, ""), starred)
    return pc.if_else(matches(cells, detection.CAME_MASKED), cells, hidden)


def _secrets(
    names: Iterable[str], mapping: ColumnMapping, conventions: Conventions
) -> dict[str, detection.Secret]:
    """The card columns, each with what it holds."""
    codes = set(conventions.card_codes) - set(mapping.of(IDS))
    measures = {*mapping.of((*NUMBERS, *TIMES)), *mapping.quoted}
    return {
        name: secret
        for name in names
        if name not in measures and (secret := "code" if name in codes else detection.secret_in(name))
    }


def mask(sent: Rows, source: Source, conventions: Conventions) -> Rows:
    """With the cells masked, and the text of the broken rows. `FileFormat.raw` mends that of the others."""
    mapping = place(sent.columns, source)
    secrets = _secrets(sent.columns, mapping, conventions)
    kept = {*mapping.of((*NUMBERS, *TIMES, *IDS)), *mapping.quoted}

    token = partial(detection.token, key=source.card_key or "")
    tokenised = [] if source.settings.ids_look_like_cards else mapping.of(TOKENISED)
    guarded = card_like_ids.guarded(mapping, source) if conventions.masked_ids else {}

    def safe(name: str, cells: pa.Array) -> pa.Array:
        if name in conventions.card_ids:
            return _where(
                cells, cells.is_valid() if name in secrets else matches(cells, detection.MAYBE_CARD), token
            )
        if name in tokenised and conventions.has_cards:
            cells = _sifted(
                cells, [detection.MAYBE_CARD], lambda id: token(id) if detection.card_in_id(id) else id
            )
        if secrets.get(name) == "code":
            return pc.if_else(matches(cells, r"\S"), "***", cells)
        if name in secrets:
            return _last_four(cells)
        if name in guarded:
            hide = partial(card_like_ids.masked, guarded[name], shapes=conventions.masked_ids)
            cells = _sifted(cells, [detection.MAYBE_CARD], hide)
        if name in kept:
            return _sifted(cells, _SENTENCE, detection.mask_text)
        return _sifted(cells, [detection.MAYBE_IN_CELL], partial(detection.mask_cell, name))

    broken = partial(detection.mask_broken, has_card_columns=conventions.has_cards)
    columns = {name: safe(name, cells) for name, cells in sent.columns.items()}
    return replace(sent, columns=columns, raw=_where(sent.raw, sent.faults.is_valid(), broken))


def card_keys(sent: Rows, rows: Rows, names: Iterable[str], key: str | None) -> dict[str, pa.Array]:
    """Those of the named fields that hold cards, as they can tell one card from another.

    Thousands of cards share their last four digits. So a masked number gives way to its token, or to null.
    """
    found = {}
    for name in names:
        before, after = sent.columns[name], rows.columns[name]
        if after is not before:
            is_hidden = pc.not_equal(before, after).fill_null(False)
            if detection.secret_in(name) != "number":
                is_hidden = pc.and_(is_hidden, matches(before, "^[0-9 .-]+$"))
            if is_hidden.true_count:
                tokens = _where(before, is_hidden, partial(detection.token, key=key)) if key else None
                found[name] = pc.if_else(is_hidden, tokens, after)
    return found


def _mask_date(text: str) -> str:
    return detection.mask_text(text) if detection.shows_card(text) else text


def mask_unread(rows: Rows, values: Values, parsed: pa.Array) -> Rows:
    """An amount or a date is kept whole only if it reads as one. A card may be typed in the wrong box."""
    mapping, has_problem = values.mapping, values.problems.is_valid()
    columns = dict(rows.columns)
    for ours in (*NUMBERS, *TIMES):
        names = mapping.of([ours]) or (mapping.quoted if ours == "per_eur" else ())
        unread, hide = has_problem, _mask_date if ours in TIMES else detection.mask_text
        if values.source.kind == "transactions" and names and ours in parsed.type.names:
            # A held record is read again, so a value that was read stays, whatever else is wrong with it.
            is_null = parsed.field(ours).is_null()
            unread = is_null if len(mapping.origins(ours)) == 1 else pc.or_(is_null, has_problem)
        for name in names if unread.true_count else ():
            suspects = pc.and_not(
                matches(columns[name], detection.MAYBE_CARD), matches(columns[name], _DAY_FIRST)
            )
            columns[name] = _where(columns[name], pc.and_(unread, suspects), hide)
    return replace(rows, columns=columns)


def mask_shifted(sent: Rows, rows: Rows, values: Values, parsed: pa.Array, cells_may_shift: bool) -> Rows:
    """The masked `rows`, masked further where they have a problem.

    A row whose cells have slipped sideways may still have the right width, and a card in any column. Only
    what could be a card's is masked, so that a row which merely waits for a setting can be read again.
    """
    either, mapping = partial(_any, count=len(rows)), values.mapping
    secrets = _secrets(sent.columns, mapping, values.conventions)
    codes = [name for name in secrets if secrets[name] == "code"]
    no_money = pa.repeat(False, len(rows))
    if values.source.kind == "transactions":
        known = pc.is_in(parsed.field("currency"), pa.array(list(exponents()), TEXT))
        no_money = pc.or_(parsed.field("amount").is_null(), pc.invert(known))
    long_codes = (matches(sent.columns[name], "[0-9]{13}") for name in codes)
    troubled = either([values.problems.is_valid(), no_money, *long_codes])
    if not troubled.true_count:
        return rows

    fits = {name: matches(sent.columns[name], _SHAPES[secret]) for name, secret in secrets.items()}
    misfit = either(pc.and_not(matches(sent.columns[name], r"\S"), fits[name]) for name in secrets)
    # A number in its own column shows that the cells around it are in theirs.
    in_place = pc.and_not(either(fits[name] for name in secrets if name not in codes), misfit)
    doubtful = pc.and_not(troubled, in_place)
    # An id or an amount may well have three digits, and is given up only on a further sign of a shift.
    slipped = pc.and_(doubtful, pc.or_(misfit, no_money))
    essential = mapping.of((*IDS, *NUMBERS, "currency"))

    def safe(name: str, cells: pa.Array) -> pa.Array:
        hidden = _where(cells, troubled if name in mapping.of(NUMBERS) else doubtful, detection.mask_text)
        if not (codes and cells_may_shift):
            return hidden
        where = slipped if name in essential else doubtful
        return pc.if_else(pc.and_(where, matches(cells, detection.BARE_CODE)), "***", hidden)

    return replace(rows, columns={name: safe(name, cells) for name, cells in rows.columns.items()})


def masked(sent: Rows, rows: Rows) -> pa.Array:
    """The rows in which masking changed a cell, or a field's name."""
    changes = (
        cells.is_valid() if "*" in name else pc.not_equal(cells, sent.columns[name]).fill_null(False)
        for name, cells in rows.columns.items()
        if "*" in name or cells is not sent.columns[name]
    )
    return _any(changes, len(rows))


def without_masked_ids(stored: Mapping[str, pa.Array], source: Source) -> dict[str, pa.Array]:
    """A card column that a later setting makes the customer id has only four digits left: nobody's id."""
    masked_ids = filter(detection.secret_in, place(stored, source).of(["customer_id"]))
    return {**stored} | {
        name: each_distinct(stored[name], lambda text: text if detection.is_token(text) else "", TEXT)
        for name in masked_ids
    }
