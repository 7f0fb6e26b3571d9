"""A day's statement of the account that the providers pay into, as camt.053."""

from collections.abc import Iterator
from datetime import date, timedelta
from decimal import Decimal
from xml.etree import ElementTree

from novapay_assets.simulator import adyen, paypal
from novapay_assets.simulator.reports import Payout
from novapay_assets.simulator.world import World

_NAMESPACE = "urn:iso:std:iso:20022:tech:xsd:camt.053.001.02"
_IBAN = "NL02NOVA0000000000"
# Each night's transfer leaves this much. So statements link up whichever days and worlds share a home.
_KEPT = Decimal("5000.00")
_CHARGES, _LATE_DAYS = Decimal("12.00"), 9

Line = tuple[Decimal, str]


def _payouts(world: World, day: date, known: set[date]) -> Iterator[Payout]:
    """Those made on a day that the home has a report of. Adyen's is for the day before."""
    if day in known:
        yield paypal.activity(world, day).payout
        if day - timedelta(1) in known:
            yield adyen.batch(world, day - timedelta(1)).payout


def _arrivals(world: World, day: date, known: set[date]) -> Iterator[Line]:
    """A payout takes a day. But the home's first from Adyen is late, and its first from PayPal short."""
    first = min(known)
    late = first + timedelta(1)
    for days in (1, _LATE_DAYS):
        for payout in _payouts(world, day - timedelta(days), known):
            if ((payout.feed, payout.day) == (adyen.FEED, late)) == (days == _LATE_DAYS):
                charges = _CHARGES if (payout.feed, payout.day) == (paypal.FEED, first) else 0
                yield payout.amount - charges, f"{payout.feed.upper()} {payout.reference}"


def _add(parent: ElementTree.Element, path: str, text: object = "", **attributes: str) -> ElementTree.Element:
    for name in path.split("/"):
        parent = ElementTree.SubElement(parent, name)
    parent.text, parent.attrib = str(text), attributes
    return parent


def _add_money(parent: ElementTree.Element, amount: Decimal) -> None:
    _add(parent, "Amt", abs(amount), Ccy="EUR")
    _add(parent, "CdtDbtInd", "DBIT" if amount < 0 else "CRDT")


def statement(world: World, day: date, known: set[date]) -> bytes:
    """`known` are the home's days, this one too."""
    lines = [*_arrivals(world, day, known), (Decimal("-0.90"), f"Account charges {world.tag}")]
    lines.append(
        (-sum((amount for amount, _ in lines), Decimal(0)), f"Own transfer, savings account {world.tag}")
    )

    document = ElementTree.Element("Document", xmlns=_NAMESPACE)
    message, name = _add(document, "BkToCstmrStmt"), f"{world.tag}-{day}"
    header, stated = _add(message, "GrpHdr"), _add(message, "Stmt")
    for parent, id in ((header, "MsgId"), (stated, "Id")):
        _add(parent, id, name)
        _add(parent, "CreDtTm", f"{day}T23:59:00")
    _add(stated, "Acct/Id/IBAN", _IBAN)
    for kind in ("OPBD", "CLBD"):
        _add(balance := _add(stated, "Bal"), "Tp/CdOrPrtry/Cd", kind)
        _add_money(balance, _KEPT)
        _add(balance, "Dt/Dt", day)
    for amount, text in lines:
        _add_money(entry := _add(stated, "Ntry"), amount)
        _add(entry, "Sts", "BOOK")
        _add(entry, "BookgDt/Dt", day)
        _add(entry, "BkTxCd/Prtry/Cd", "TRF")
        _add(entry, "NtryDtls/TxDtls/RmtInf/Ustrd", text)
    ElementTree.indent(document)
    return ElementTree.tostring(document, "utf-8", xml_declaration=True)
