"""A file that a default or a setting would misread is refused, with the setting that reads it correctly."""

import json
import re
import tomllib
from decimal import Decimal

import pytest

from novapay_assets.ingestion.reader.reading import survey
from novapay_assets_tests.ingestion.files import PAYMENT, as_csv, column, refusal, source, with_each

BANK_LINE = {"account": "FR01", "booking_date": "2025-03-14", "amount": "75.00", "currency": "EUR"}


def bank_table(name, texts, **others):
    return as_csv([BANK_LINE | others | {name: text} for text in texts])


@pytest.mark.parametrize(
    ("field", "texts", "setting"),
    [
        ("transaction_type", ["payment", "refund"], 'type = "transaction_type"'),
        ("Kind", ["SALE", " Chargeback "], 'type = "Kind"'),
        ("c7", ["Vente", "Remboursé"], 'type = "c7"'),
        ("event", ["payment.succeeded", "payment.failed"], 'status = "event"'),
        ("state", ["succeeded", "", "declined"], 'status = "state"'),
        ("Stand", ["pending"], 'status = "Stand"'),
        ("Description", ["Payment", "Refund"], 'type = "Description"'),
        ("is_refund", ["0", "1"], 'type = "is_refund"'),
        ("Debit/credit", ["Debit"], 'amount = "amount + Debit/credit"'),
        ("SH", ["H", "S"], 'amount = "amount + SH"'),
        ("transaction_type_name", ["Card payment", "Refund"], 'type = "transaction_type_name"'),
        ("Nature", ["Encaissement", "Prélèvement", "Remboursement"], 'type = "Nature"'),
        ("Card Transaction Type", ["credit", "debit"], 'amount = "amount + Card Transaction Type"'),
        ("Estado", ["Aprobada", "Denegada"], 'status = "Estado"'),
        ("paid", ["true", "false"], 'status = "paid"'),
    ],
)
def test_an_unread_field_that_says_a_row_is_not_a_sale_refuses_the_file(field, texts, setting):
    file = with_each(field, texts)
    said = refusal(file)
    assert setting in said
    assert f'ignore = ["{field}"]' in said
    assert column("type", file, ignore=[field.lower()]) == ["payment"] * len(texts)


@pytest.mark.parametrize(
    ("field", "texts", "ours", "expected"),
    [
        ("Kind", ["sale", "refund", "Remboursé"], "type", ["payment", "refund", "refund"]),
        ("is_refund", ["0", "1"], "type", ["payment", "refund"]),
        ("Stage", ["completed", "pending", "failed"], "status", ["approved", "pending", "declined"]),
    ],
)
def test_the_settings_that_the_refusal_gives_read_every_row(field, texts, ours, expected):
    file = with_each(field, texts)
    columns, values = re.search(r"add (.*) to columns, and set (values = .*})\.", refusal(file)).groups()
    assert column(ours, file, **tomllib.loads(f"columns = {{ {columns} }}\n{values}")) == expected


def test_an_unread_field_matters_only_where_the_type_column_is_blank():
    assert "Kind" in refusal(with_each("Kind", ["refund"], type=""))
    assert column("type", with_each("Kind", ["refund"], type="payment")) == ["payment"]


def test_one_unread_refund_at_the_end_of_a_long_file_refuses_it():
    assert '"Refund"' in refusal(with_each("Kind", ["Sale"] * 40_000 + ["Refund"]))


@pytest.mark.parametrize(
    ("field", "texts"),
    [
        pytest.param("note", ["the customer asked for a refund", "declined twice before"], id="sentences"),
        pytest.param("Description", ["Refund", "Blue shirt"], id="one word among free text"),
        pytest.param("c7", ["Refund", "Blue shirt", "Red shoes"], id="the same under any name"),
        pytest.param("card_type", ["debit", "credit"], id="a card's kind"),
        pytest.param("c7", ["debit", "credit", "prepaid"], id="a card's kind under any name"),
        pytest.param("CARDTYPE", ["debit", "credit"], id="a card's kind in one word"),
        pytest.param("Refund Status", ["not_refunded", "pending"], id="the status of something else"),
        pytest.param("Event", ["Return of the Jedi", "no refund"], id="an event's name"),
        pytest.param("Note", ["", "refund"], id="a lone note"),
        pytest.param("size", ["S"], id="a size"),
        pytest.param("state", ["CA", "NY"], id="an address"),
        pytest.param("transaction_type", ["sale", "online"], id="only sales"),
        pytest.param("Payout Status", ["paid", "pending"], id="when the money is available"),
    ],
)
def test_an_unread_field_with_another_meaning_is_accepted(field, texts):
    assert column("problem", with_each(field, texts)) == [None] * len(texts)


def test_an_unread_field_that_agrees_with_the_settings_is_accepted():
    file = as_csv([PAYMENT | {"Kind": "sale"}, PAYMENT | {"Kind": "refund", "amount": "-5"}])
    assert column("type", file, negative_is_refund=True) == ["payment", "refund"]
    assert column("type", with_each("type", ["refund"]), columns={"type": ""}) == ["payment"]


def test_a_default_does_not_override_what_the_file_says():
    assert "Kind" in refusal(with_each("Kind", ["refund"]), defaults={"type": "payment"})


def test_a_banks_table_gives_its_lines_a_sign_and_a_status():
    signed = column("amount", bank_table("direction", ["Debit", "CR", "Af", "-", ""]), "bank")
    assert signed == [-75, 75, -75, -75, 75]
    assert column("amount", bank_table("direction", ["debit"], amount="-75"), "bank") == [-75]
    assert "marked as a credit" in column("problem", bank_table("direction", ["in"], amount="-75"), "bank")[0]
    stated = column("status", bank_table("Status", ["COMPLETED", "Pending", "REVERTED", ""]), "bank")
    assert stated == ["booked", "pending", "cancelled", None]


@pytest.mark.parametrize(
    ("field", "texts", "setting"),
    [
        ("Af Bij", ["Af", "Bij"], 'direction = "Af Bij"'),
        ("Details", ["CREDIT", "DEBIT"], 'direction = "Details"'),
        ("Type", ["Money in", "Money out"], 'direction = "Type"'),
        ("Transaction Type", ["ACH_CREDIT", "ACH_DEBIT"], 'direction = "Transaction Type"'),
        ("State", ["COMPLETED", "REVERTED"], 'status = "State"'),
        ("status", ["booked", "Z9"], "values.status"),
    ],
)
def test_a_banks_table_that_is_not_understood_is_refused(field, texts, setting):
    assert setting in refusal(bank_table(field, texts), "bank")
    assert column("amount", bank_table(field, texts), "bank", ignore=[field]) == [75, 75]


def test_a_signed_table_needs_no_direction():
    assert column("amount", bank_table("Type", ["DEBIT"], amount="-75"), "bank") == [-75]
    collected = [BANK_LINE | {"Type": "Direct Debit"}, BANK_LINE | {"Type": "Rent", "amount": "-5"}]
    assert column("amount", as_csv(collected), "bank") == [75, -5]


def test_only_a_booked_line_is_a_bank_line(site):
    site.book({"bank/a.csv": bank_table("status", ["pending", "booked", "cancelled"])})
    assert site.sql("select _line from bank_lines") == [(3,)]


def with_fee(fee, **others):
    return as_csv([PAYMENT | {"amount": "100.00", "provider_fee": fee} | others])


@pytest.mark.parametrize(
    ("file", "settings", "advice"),
    [
        pytest.param(with_fee("-3", Net="97"), {}, "set inverted", id="an unread net"),
        pytest.param(with_fee("-3", stated_net="97"), {}, "set inverted", id="a net that is read"),
        pytest.param(with_fee("(3.00)"), {}, "set inverted", id="no net, and every fee a gain"),
        pytest.param(
            with_fee("3", Net="97"), {"inverted": ["provider_fee"]}, "out of inverted", id="wrongly inverted"
        ),
    ],
)
def test_a_fee_with_the_wrong_sign_is_refused(file, settings, advice):
    assert advice in refusal(file, **settings)
    assert column("provider_fee", file, inverted=[] if settings else ["provider_fee"]) == [3]


def test_a_refunded_fee_is_accepted():
    assert column("provider_fee", with_fee("-3", Net="103")) == [-3]
    assert column("provider_fee", with_fee("-3", type="refund")) == [-3]
    assert column("provider_fee", with_each("provider_fee", ["3", "-1"])) == [3, -1]
    assert column("provider_fee", with_fee("-3"), ignore=["provider_fee"]) == [-3]


def test_a_fee_beside_a_converted_amount_is_refused_until_its_currency_is_known():
    file = with_fee("35", **{"Converted Amount": "3700", "Converted Currency": "thb"})
    assert 'settled_amount = "Converted Amount" and settled_currency = "Converted Currency"' in refusal(file)
    named = {"settled_amount": "Converted Amount", "settled_currency": "Converted Currency"}
    assert column("settled_currency", file, columns=named) == ["THB"]
    assert column("provider_fee", file, ignore=["Converted Currency"]) == [35]
    for others in (
        {"fee_currency": "THB"},
        {"Amount (THB)": "3700", "Net (THB)": "3665"},
        {"Exchange Rate": "37.0", "Net": "3665"},
    ):
        assert "settled_currency" in refusal(with_fee("35", **others))


def test_one_fee_that_contradicts_its_net_among_others_is_refused():
    file = with_each("provider_fee", ["3", "-3"], amount="100", Net="97")
    assert "have the provider correct them" in refusal(file)


@pytest.mark.parametrize(
    "others",
    [
        pytest.param({"Original Amount": "3700", "Original Currency": "THB"}, id="the customer's amount"),
        pytest.param({"Converted Amount": "100", "Converted Currency": "EUR"}, id="nothing was converted"),
        pytest.param({"Base Amount": "3700", "Base Currency": "THB", "Net": "97"}, id="the net explains it"),
    ],
)
def test_a_second_currency_that_is_not_the_fees_is_accepted(others):
    assert column("provider_fee", with_fee("3", **others)) == [3]


def stripe(created, name="created"):
    return (
        f"balance_transaction_id,{name},currency,gross,fee,net,reporting_category\n"
        f"txn_1,{created},eur,200.00,3.00,197.00,charge\n"
    )


def test_a_stripe_report_needs_its_zone_from_somewhere():
    local = "2026-01-31 23:30:00"
    assert 'timezone = "UTC"' in refusal(stripe(local))
    assert survey(stripe(local).encode(), source(), file_name="balance_Asia-Tokyo.csv").records == 1
    for file, settings in [
        (stripe(local), {"timezone": "UTC"}),
        (stripe(local, "created_utc"), {}),
        (stripe("2026-02-01T00:30:00+01:00"), {}),
        (stripe("1769902200"), {}),
    ]:
        assert str(*column("transaction_date", file, **settings)) == f"{local}+00:00"


def settlement_file(rows, *footers):
    header = (
        '"RH","2026/01/07 02:00:00 -0800","A","ACCOUNT",011\n"FH",01\n'
        "CH,Transaction ID,Transaction Event Code,Transaction Initiation Date,Transaction Debit or Credit,"
        "Gross Transaction Amount,Gross Transaction Currency,Fee Debit or Credit,Fee Amount,"
        "Transactional Status,PayPal Reference ID\n"
    )
    body = (
        f"SB,T{n},T0006,2026/01/06 12:00:00 -0800,CR,1000,EUR,DR,35,{each},\n" for n, each in enumerate(rows)
    )
    return "".join([header, *body, *(f"{footer}\n" for footer in footers)])


def test_a_providers_own_count_must_match():
    assert len(column("amount", settlement_file("SS", '"SC",2', '"RC",2', '"FF",2'))) == 2
    # A report that runs over several files counts them all in its last.
    assert len(column("amount", settlement_file("SS", '"SC",9', '"RC",9', '"FF",2'))) == 2
    for footers in (['"SC",3', '"RC",3', '"FF",3'], ['"SC",1', '"SC",2']):
        assert "states 3 records, and the file has 2" in refusal(settlement_file("SS", *footers))
    document = {"count": 2, "data": [PAYMENT]}
    assert "states 2 records, and the file has 1" in refusal(json.dumps(document))
    assert column("amount", json.dumps(document), ignore=["count"]) == [5]
    assert column("amount", json.dumps(document | {"next": "page-2"})) == [5]


def test_a_page_that_has_more_is_booked_and_fails_a_check_until_the_last_has_landed(site):
    def land(number, has_more):
        page = json.dumps({"data": [PAYMENT | {"transaction_id": number}], "has_more": has_more})
        return site.book({f"transactions/api/{number}.json": page}, checks=["reports_add_up"])[
            "reports_add_up"
        ]

    assert land("0", False).passed
    assert land("1", True).offenders == [
        "transactions/api/1.json says has_more, and the last page has not landed"
    ]
    assert not land("2", True).passed
    assert land("3", False).passed
    assert site.sql("select sum(net_eur) from silver") == [(20,)]


def paypal(*rows, impact=None):
    header = "Date,Time,TimeZone,Type,Status,Currency,Gross,Fee,Net,Transaction ID,Balance"
    lines = (f"14/03/2025,10:00:00,CET,Express Checkout Payment,{row}" for row in rows)
    return "\n".join(
        [
            header + ",Balance Impact" * bool(impact),
            *(line + f",{impact}" * bool(impact) for line in lines),
            "",
        ]
    )


def test_a_pending_paypal_sale_moves_money_only_where_the_report_says_so():
    first, still = "Completed,EUR,50,0,50,A,50", "Pending,EUR,50,-1,49,B,50"
    moved = "Pending,EUR,20,0,20,C,70"
    assert column("status", paypal(first, still, moved)) == ["approved", "pending", "approved"]
    assert column("status", paypal(moved, still, first)) == ["approved", "pending", "approved"]
    assert column("provider_fee", paypal(first, still)) == [0, None]
    assert column("status", paypal(still, impact="Credit")) == ["approved"]
    assert column("status", settlement_file("SP")) == ["approved", "pending"]
    assert column("provider_fee", settlement_file("SP")) == [Decimal("0.35"), None]


def test_a_pending_sale_that_moved_the_balance_is_replaced_by_its_final_row(site):
    first = "Completed,EUR,50,0,50,A,50"
    downloads = [
        paypal(first, "Pending,EUR,20,0,20,B,50", "Pending,EUR,7,0,7,C,50"),
        paypal(first, "Pending,EUR,20,0,20,B,70", "Expired,EUR,7,0,7,C,70"),
        paypal(first, "Denied,EUR,20,0,20,B,50"),
        paypal(first, "Pending,EUR,20,0,20,B,70"),
    ]
    totals = []
    for at, download in enumerate(downloads):
        site.book({f"transactions/paypal/{at}.csv": download})
        totals += site.sql("select sum(net_eur) from silver")
    assert totals == [(50,), (70,), (50,), (50,)]
    assert site.sql("select raw from quarantine where status = 'open'") == []


def test_without_a_layout_a_pending_row_is_held_until_the_settings_translate_it():
    file = with_each("status", ["pending"])
    assert "translate it in values" in column("problem", file)[0]
    assert column("status", file, values={"status": {"pending": "pending"}}) == ["pending"]
