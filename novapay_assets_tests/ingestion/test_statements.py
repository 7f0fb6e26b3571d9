"""The bank statement formats, camt.053 and MT940. The statements are invented."""

import gzip

import pytest

from novapay_assets_tests.ingestion.files import records, refusal
from novapay_assets_tests.ingestion.statements import balance, camt, entry

DETAILS = (
    '<NtryDtls><TxDtls><Refs><EndToEndId>NOTPROVIDED</EndToEndId></Refs><Amt Ccy="USD">1.00</Amt>'
    "<RltdPties><Dbtr><Nm>Stripe</Nm></Dbtr><Cdtr><Nm>Us</Nm></Cdtr></RltdPties>"
    "<RmtInf><Ustrd>po_1 é</Ustrd></RmtInf></TxDtls></NtryDtls>"
)
DAY = (
    balance("PRCD", "5", "DBIT")
    + balance("CLBD", "90.50")
    + entry("98.50", details=DETAILS)
    + entry(3, "DBIT")
)
MT940 = """{1:F01BANKFRPP}{4:
:20:DAY
:25:FR760001
:28C:1/1
:60F:D250313EUR5,
:61:2503170314C98,5NTRFNONREF
:86:166?20Stripe?21po_
1 é
:61:250314RC3,NMSCNONREF
:62F:C250314EUR90,50
:86:About the statement
-}
"""
LINES = [
    ("FR760001", "2025-03-14", "98.50", "EUR", "Stripe po_1 é"),
    ("FR760001", "2025-03-14", "-3.00", "EUR", None),
]
FORMS = {
    "camt.053, version 2": camt(DAY),
    "version 8, with a pending entry": camt(
        DAY.replace(">BOOK<", "><Cd>BOOK</Cd><").replace(
            "<Dt>2025-03-14</Dt></B", "<DtTm>2025-03-14T23:30:00-05:00</DtTm></B"
        )
        + entry(7, status="<Cd>PDNG</Cd>"),
        version=8,
    ),
    "with a prefix": camt(DAY)
    .replace("</", "\0")
    .replace("<", "<c:")
    .replace("\0", "</c:")
    .replace("c:?", "?"),
    "in UTF-16": camt(DAY).encode("utf-16"),
    "below an empty line, in gzip": gzip.compress(f"\n{camt(DAY)}".encode()),
    "in two pages": camt(
        balance("OPBD", 5, "DBIT") + balance("ITBD", "93.5") + entry("98.5", details=DETAILS),
        balance("ITBD", "93.5") + balance("CLBD", "90.5") + entry(3, "DBIT"),
    ),
    "MT940": MT940,
    "MT940 with other marks": MT940.replace("{4:\n", "{4:").replace("?", "~"),
    "with amounts as XML allows them": camt(DAY.replace('"EUR">3<', '"EUR">+003.<')),
    "MT940 from Windows": MT940.replace("\n", "\r\n").encode("cp1252"),
    "a table": "IBAN;Booking date;Montant;Devise;Libellé\nfr76 0001;14/03/2025;98,50;EUR;Stripe po_1 é\n"
    "FR760001;14/03/2025;-3;EUR;\n",
}


def lines(data, **settings):
    found = records(data, "bank", **settings)
    assert {each["problem"] for each in found} == {None}
    return [
        (each["account"], str(each["booking_date"]), f"{each['amount']:.2f}", each["currency"], each["text"])
        for each in found
    ]


@pytest.mark.parametrize("data", FORMS.values(), ids=FORMS)
def test_each_form_gives_the_same_lines(data):
    assert lines(data) == LINES


def test_settings_for_a_table_do_not_affect_the_statement_formats():
    settings = {
        "columns": {"booking_date": "Tag", "amount": "Haben - Soll", "text": "Zweck"},
        "defaults": {"account": "FR760001", "currency": "EUR"},
        "amount_unit": "minor",
        "decimal": ",",
    }
    table = "Tag;Soll;Haben;Zweck\n14.03.2025;;9850;Stripe po_1 é\n14.03.2025;300;;\n"
    assert [lines(each, **settings) for each in (table, camt(DAY), MT940)] == [LINES] * 3


@pytest.mark.parametrize("minute", [20, 25])
def test_a_time_that_wraps_over_two_lines_is_not_taken_for_a_tag(minute):
    (first, _) = lines(MT940.replace("1 é\n", f"1 at 12\n:{minute}:37\n"))
    assert first == (*LINES[0][:4], f"Stripe po_1 at 12 :{minute}:37")


def test_a_card_number_in_a_text_is_masked():
    (first, _) = records(MT940.replace("Stripe", "4242424242424242"), "bank")
    assert "42424242" not in str(first)


ENTITY = '<?xml version="1.0"?><!DOCTYPE d [<!ENTITY a {}>]>'
REFUSED = {
    "a cent off": (camt(DAY.replace("90.50", "90.51")), "lead from -5 to 90.50, and it closes at 90.51"),
    "a cent off in MT940": (MT940.replace("90,50", "90,51"), "line 2: the statement does not balance"),
    "two currencies": (camt(DAY.replace('"EUR">3<', '"USD">3<')), "mixes EUR and USD"),
    "no closing balance": (MT940.partition(":62F:")[0], "no closing balance"),
    "no side": (camt(DAY.replace(">DBIT<", "><")), "no Amt or CdtDbtInd"),
    "no such day": (MT940.replace(":61:250314", ":61:251414"), "not valid MT940"),
    "cut short": (camt(DAY)[:-30], "cut short"),
    "another message": (camt().replace("BkToCstmrStmt", "BkToCstmrAcctRpt"), "holds no statement"),
    "an entity that expands": (
        camt(DAY).replace('<?xml version="1.0"?>', ENTITY.format('"aaaa"')),
        "DOCTYPE",
    ),
    "an entity that names a file": (
        camt(DAY).replace('<?xml version="1.0"?>', ENTITY.format('SYSTEM "x"')),
        "DOCTYPE",
    ),
    "too deep": (camt("<a>" * 40 + "</a>" * 40), "nested deeper"),
    "too long": (camt(f"<a>{'a' * 2**21}</a>"), "longer than the limit"),
}


@pytest.mark.parametrize(("data", "message"), REFUSED.values(), ids=REFUSED)
def test_a_statement_that_cannot_be_trusted_is_refused(data, message):
    assert message in refusal(data, "bank")


@pytest.mark.parametrize("data", [camt(DAY), MT940], ids=["camt.053", "MT940"])
def test_a_statement_in_a_feeds_folder_is_refused_and_names_the_right_folder(data):
    assert "landing/bank" in refusal(data)
