"""ISO 20022's bank statement, camt.053. What is read of it is the same in versions 2 to 8."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from decimal import Decimal
from typing import Literal

from novapay_assets.ingestion.reader.content import Content
from novapay_assets.ingestion.reader.formats.statements import (
    MAX_TEXT_CHARS,
    Balance,
    End,
    Entry,
    Statements,
    balanced,
)
from novapay_assets.ingestion.reader.formats.xml_events import Element, elements
from novapay_assets.ingestion.reader.source import Refusal, Source

MARK = "BkToCstmrStmt"
_SIGNS = {"CRDT": 1, "DBIT": -1}
_DECIMAL = r"\+?(?=.*[0-9])[0-9]{0,24}(\.[0-9]{0,24})?"
_REFERENCES = {"Ref", "Nb", "EndToEndId", "PmtInfId", "InstrId", "TxId"}
_WORDS = {"Ustrd", "AddtlRmtInf", "AddtlTxInf", "AddtlNtryInf", *_REFERENCES}
_VALUES = {"Amt", "CdtDbtInd", "Sts", "BookgDt", "ValDt", "Dt", "Tp"}

# An entry's or a balance's values, each by the name of the child that has it.
Values = dict[str, Element]


def _day(values: Values, *names: str) -> date | None:
    """A time's date is the bank's own, whatever its zone."""
    for name in names:
        with suppress(KeyError, ValueError):
            return date.fromisoformat(values[name].text[:10])
    return None


def _money(values: Values, line: int) -> tuple[Decimal, str]:
    amount, side = values.get("Amt"), values.get("CdtDbtInd")
    if not (amount and side and side.text in _SIGNS and re.fullmatch(_DECIMAL, amount.text)):
        raise Refusal(f"line {line}: there is no Amt or CdtDbtInd that can be read. Download it again.")
    return Decimal(amount.text) * _SIGNS[side.text], amount.attributes.get("Ccy", "")[:3].upper()


def _explains(inside: tuple[str, ...], values: Values) -> bool:
    """Whether an element of an entry belongs in its text: a reference, a remark or the other party's name."""
    other = "Dbtr" if "CdtDbtInd" in values and values["CdtDbtInd"].text == "CRDT" else "Cdtr"
    return inside[-1] in _WORDS or (inside[-1] == "Nm" and other in inside[-3:])


def _parts(content: Content, encoding: str) -> Iterator[Entry | End]:
    account, text = None, ""
    values: Values = {}
    first: dict[str, Balance] = {}
    last: dict[str, Balance] = {}
    for element in elements(content.text(encoding)):
        if "Stmt" not in element.path:
            continue
        inside = element.path[element.path.index("Stmt") + 1 :]
        match inside:
            case ():
                # A page of a long statement begins or ends on an interim balance.
                opening = first.get("OPBD") or first.get("PRCD") or first.get("ITBD")
                yield End(element.line, account, opening, last.get("CLBD") or last.get("ITBD"))
                account, first, last = None, {}, {}
            case ("Acct", "Id", "IBAN") | ("Acct", "Id", "Othr", "Id"):
                account = element.text
            case ("Bal",):
                kind = values["Tp"].text if "Tp" in values else ""
                if kind in ("OPBD", "PRCD", "ITBD", "CLBD"):
                    last[kind] = Balance(_day(values, "Dt"), *_money(values, element.line))
                    first.setdefault(kind, last[kind])
                values = {}
            case ("Ntry",):
                if "Sts" not in values or values["Sts"].text == "BOOK":
                    yield Entry(
                        element.line, _day(values, "BookgDt", "ValDt"), *_money(values, element.line), text
                    )
                values, text = {}, ""
            case ("Bal" | "Ntry", name, *_) if element.text and name in _VALUES:
                values.setdefault(name, element)
            case ("Ntry", *_) if _explains(inside, values) and element.text != "NOTPROVIDED":
                text = f"{text} {element.text}"[:MAX_TEXT_CHARS]


class Camt(Statements, frozen=True):
    format: Literal["camt.053"] = "camt.053"

    def parts(self, content: Content) -> Iterator[Entry | End]:
        return _parts(content, self.encoding)


def layout(content: Content, encoding: str, source: Source) -> Camt:
    return Camt(encoding=encoding, statements=balanced(_parts(content, encoding), source))
