"""Providers' reports, read with no settings. The headers are theirs, and the rows are invented."""

import csv
import io
import json
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from novapay_assets.errors import NovapayError
from novapay_assets.ingestion.reader.reading import Reading, survey
from novapay_assets.settings import parse_settings
from novapay_assets_tests.ingestion.files import (
    HEADER,
    ROW,
    as_bytes,
    as_xlsx,
    column,
    records,
    refusal,
    source,
)

ADYEN = (
    "Merchant Account,Psp Reference,Merchant Reference,Creation Date,TimeZone,Type,Modification Reference,"
    "Gross Currency,Gross Debit (GC),Gross Credit (GC),Exchange Rate,Net Currency,Net Debit (NC),"
    "Net Credit (NC),Commission (NC),Markup (NC),Scheme Fees (NC),Interchange (NC),Batch Number\n"
)
AT = "2025-03-14 11:00:00,CET"
BATCH = [
    f"Shop,P1,o1,{AT},Settled,M1,GBP,,80.00,1.2,EUR,,95.00,,0.50,0.20,0.30,7",
    f"Shop,P1,o1,{AT},Refunded,M2,GBP,10.00,,1.25,EUR,12.60,,0.10,,,,7",
    f"Shop,P1,o1,{AT},Chargeback,M3,EUR,30.00,,1,EUR,45.00,,15.00,,,,7",
    f"Shop,P1,o1,{AT},ChargebackReversed,M3,EUR,,30.00,1,EUR,,30.00,,,,,7",
    f"Shop,,,{AT},Fee,Transaction Fees March,USD,,,,EUR,0.70,,,,,,7",
    f"Shop,,,{AT},Fee,Transaction Fees March,USD,,,,EUR,0.70,,,,,,7",
    f"Shop,,,{AT},Balancetransfer,Balancetransfer,,,,,EUR,,4.00,,,,,7",
    f'Shop,,,{AT},MerchantPayout,"TX1XT batch 7, Shop",,,,,EUR,70.00,,,,,,7',
]
STRIPE = "balance_transaction_id,created,available_on,currency,gross,fee,net,reporting_category\n"
PAYPAL = "Date,Time,TimeZone,Type,Status,Currency,Gross,Fee,Net,Transaction ID,Balance\n"
DAY = "03/14/2025,03:00:00,PDT"


def lines(header, *rows):
    return header + "\n".join(rows) + "\n"


def layout(data, name="a.csv", **settings):
    found = survey(as_bytes(data), source(**settings), None, name)
    return Reading.model_validate_json(found.reading).provider_layout


def money(data, **settings):
    """Returns each row's type, direction, amount, currency and fee, and asserts that no row has a problem."""
    found = records(data, **settings)
    assert {(each["problem"], each["net_difference"]) for each in found} == {(None, None)}
    return [
        f"{each['type']} {each['direction']} {each['amount']:.2f} {each['currency']}"
        + (f" less {each['provider_fee']:.2f}" if each["provider_fee"] else "")
        + (" declined" if each["status"] == "declined" else "")
        for each in found
    ]


def test_adyen():
    report = lines(ADYEN, *BATCH)
    assert layout(report) == "adyen_settlement"
    assert money(report) == [
        "payment in 80.00 GBP less 1.00",
        "refund out 10.00 GBP less 0.10",
        "chargeback out 30.00 EUR less 15.00",
        "chargeback in 30.00 EUR",
        "fee out 0.70 EUR",
        "fee out 0.70 EUR",
        "other in 4.00 EUR",
        "payout out 70.00 EUR",
    ]
    assert column("settled_amount", report)[:2] == [96, Decimal("12.50")]
    assert len(set(column("transaction_id", report))) == len(BATCH)
    assert len(set(column("payout_id", report))) == 1


def test_adyens_workbook_has_a_title_and_a_margin():
    def cell(text):
        return float(text) if text.replace(".", "").isdigit() and "." in text else text or None

    rows = [[None, *map(cell, row)] for row in csv.reader(io.StringIO(lines(ADYEN, *BATCH)))]
    book, text = as_xlsx(report=[[None, "Settlement details"], [], [], *rows]), lines(ADYEN, *BATCH)
    assert money(book) == money(text)
    assert column("transaction_id", book) == column("transaction_id", text)


@given(st.permutations(BATCH), st.sampled_from(",;\t"))
@settings(max_examples=10)
def test_a_resent_report_has_the_same_ids_however_it_is_sorted_or_saved(rows, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(csv.reader(io.StringIO(lines(ADYEN.upper(), *rows))))
    again, first = text.getvalue(), lines(ADYEN, *BATCH)
    assert set(zip(column("transaction_id", again), money(again), strict=True)) == set(
        zip(column("transaction_id", first), money(first), strict=True)
    )


def test_the_same_fee_in_another_batch_is_another_fee():
    ids = [column("transaction_id", lines(ADYEN, BATCH[4][:-1] + batch)) for batch in ("7", "7.0", "8")]
    assert ids[0] == ids[1] != ids[2]


def test_stripes_reports():
    rows = (
        "t1,2025-03-14 10:00:00,,eur,100.00,1.75,98.25,charge",
        "t2,2025-03-14 10:00:00,,eur,-20.00,-0.30,-19.70,refund",
        "t3,2025-03-14 10:00:00,,eur,20.00,0,20.00,refund_failure",
        "t4,2025-03-14 10:00:00,,eur,-100.00,20.00,-120.00,dispute",
        "t5,2025-03-14 10:00:00,,eur,-2.00,0.40,-2.40,fee",
        "t6,2025-03-14 10:00:00,,jpy,-500,0,-500,risk_reserved_funds",
    )
    assert money(lines(STRIPE, *rows), timezone="UTC") == [
        "payment in 100.00 EUR less 1.75",
        "refund out 20.00 EUR less -0.30",
        "refund in 20.00 EUR",
        "chargeback out 100.00 EUR less 20.00",
        "fee out 2.00 EUR less 0.40",
        "other out 500.00 JPY",
    ]
    payouts = lines(
        "payout_id,effective_at,currency,gross,fee,net,reporting_category,balance_transaction_id,payout_status\n",
        "po_1,2025-03-17T00:00:00Z,eur,50.00,0.50,50.50,payout,t7,paid",
        "po_1,2025-03-19T00:00:00Z,eur,-50.00,0,-50.00,payout_reversal,t8,failed",
    )
    assert layout(payouts) == layout(payouts.replace("payout_status", "created")) == "stripe_payouts"
    assert money(payouts) == ["payout out 50.00 EUR less 0.50", "payout in 50.00 EUR"]


def test_stripes_api_counts_kronur_in_hundredths_and_yen_whole():
    rows = [("eur", 4990, 100, "charge"), ("isk", 150000, 2500, "charge"), ("jpy", -700, 0, "payout")]
    data = [
        {"id": currency, "object": "balance_transaction", "amount": amount, "fee": fee, "net": amount - fee}
        | {"currency": currency, "created": 1741946400, "reporting_category": kind, "status": "pending"}
        | {"source": "po_1", "type": "adjustment", "fee_details": []}
        for currency, amount, fee, kind in rows
    ]
    listed = json.dumps({"object": "list", "data": data, "has_more": False})
    assert money(listed) == [
        "payment in 49.90 EUR less 1.00",
        "payment in 1500.00 ISK less 25.00",
        "payout out 700.00 JPY",
    ]
    assert column("payout_id", listed) == [None, None, "po_1"]


def test_stripes_zone_is_in_the_name_of_the_file(site):
    row = "{},2025-03-14 10:00:00,,eur,1,0,1,charge"
    zones = ("Asia-Hong_Kong", "UTC")
    site.book(
        {f"transactions/Itemized_2025-03-14_{zone}.csv": lines(STRIPE, row.format(zone)) for zone in zones}
    )
    times = site.sql("select transaction_date from silver order by transaction_id")
    assert [f"{at:%R}" for (at,) in times] == ["02:00", "10:00"]


def test_paypal_separates_sales_from_purchases_and_money_from_notices():
    rows = (
        f"{DAY},Website Payment,Completed,EUR,100.00,-3.00,97.00,A,97.00",
        f"{DAY},Express Checkout Payment,Completed,EUR,-19.50,0,-19.50,B,77.50",
        f"{DAY},Payment Refund,Completed,EUR,19.50,0,19.50,C,97.00",
        f"{DAY},Payment Refund,Completed,EUR,-10.00,0.30,-9.70,D,87.30",
        f"{DAY},General Authorization,Pending,EUR,55.00,0,55.00,E,87.30",
        f"{DAY},Website Payment,Denied,EUR,55.00,-1.00,54.00,F,87.30",
        f"{DAY},Chargeback,Completed,EUR,-40.00,0,-40.00,G,47.30",
        f"{DAY},General Withdrawal,Pending,EUR,-47.30,0,-47.30,H,0.00",
        f"{DAY},Payment Reversal,Completed,EUR,8.00,0,8.00,I,8.00",
        f"{DAY},Payment Reversal,Completed,EUR,-8.00,0,-8.00,J,0.00",
    )
    assert money(lines(PAYPAL, *rows)) == [
        "payment in 100.00 EUR less 3.00",
        "other out 19.50 EUR",
        "other in 19.50 EUR",
        "refund out 10.00 EUR less -0.30",
        "other in 55.00 EUR declined",
        "payment in 55.00 EUR declined",
        "chargeback out 40.00 EUR",
        "payout out 47.30 EUR",
        "other in 8.00 EUR",
        "chargeback out 8.00 EUR",
    ]


LANGUAGES = {
    "French": (
        "Date;Heure;Fuseau horaire;Type;État;Devise;Avant commission;Commission;Net;"
        "Numéro de transaction;Solde",
        "14/03/2025;11:00:00;CET;Paiement standard;Terminé;EUR;1 200,50;-3,00;1 197,50;A;1 197,50",
    ),
    "German": (
        "Datum;Uhrzeit;Zeitzone;Typ;Status;Währung;Brutto;Gebühr;Netto;Transaktionscode;Guthaben",
        "14.03.2025;11:00:00;CET;Website-Zahlung;Abgeschlossen;EUR;1.200,50;-3,00;1.197,50;A;1.197,50",
    ),
    "a Spanish statement": (
        "Fecha;Hora;Zona horaria;Descripción;Divisa;Bruto;Comisión;Neto;Saldo;Id. de transacción",
        "14/3/2025;11:00:00;Europe/Madrid;Pago estándar;EUR;1.200,50;-3,00;1.197,50;1.197,50;A",
    ),
}


@pytest.mark.parametrize("report", ["\n".join(each) for each in LANGUAGES.values()], ids=LANGUAGES)
def test_paypal_in_other_languages(report):
    assert money(report) == ["payment in 1200.50 EUR less 3.00"]
    (row,) = records(report)
    assert (f"{row['transaction_date']:%F %R}", row["stated_balance"]) == (
        "2025-03-14 10:00",
        Decimal("1197.5"),
    )


@pytest.mark.parametrize("mark", ",.")
def test_a_mark_in_yen_is_a_thousands_mark(mark):
    row = f'{DAY},Website Payment,Completed,JPY,"12{mark}000",-472,"11{mark}528",A,"11{mark}528"'
    assert money(lines(PAYPAL, row)) == ["payment in 12000.00 JPY less 472.00"]


def test_paypals_settlement_file_counts_even_yen_in_hundredths():
    at = "2025/03/14 03:00:00 -0700"
    report = lines(
        '"RH","2025/03/15 01:00:00 -0700","A","ACCOUNT",011\n"FH",01\n'
        "CH,Transaction ID,PayPal Reference ID,Transaction Event Code,Transaction Initiation Date,"
        "Transaction Debit or Credit,Gross Transaction Amount,Gross Transaction Currency,"
        "Fee Debit or Credit,Fee Amount,Fee Currency\n",
        f"SB,A,,T0006,{at},CR,150000,JPY,DR,9400,JPY",
        f"SB,B,A,T1107,{at},DR,1000,USD,CR,29,USD",
        f"SB,C,A,T1202,{at},CR,300,USD,,,",
        f"SB,D,,T0400,{at},DR,5000,USD,,,",
        "SF,JPY,150000,0,0,9400,CR,0,CR,140600,1\nSC,4\nRF,4\nFF,4",
    )
    assert money(report) == [
        "payment in 1500.00 JPY less 94.00",
        "refund out 10.00 USD less -0.29",
        "chargeback in 3.00 USD",
        "payout out 50.00 USD",
    ]


@pytest.mark.parametrize("kind", ["Lottery Win", ""])
def test_a_row_of_an_unknown_type_is_not_a_sale(kind):
    (row,) = records(lines(PAYPAL, f"{DAY},{kind},Completed,EUR,5.00,0,5.00,A,5.00"))
    assert (row["type"], "type" in row["problem"]) == (None, True)


def test_a_feed_can_add_a_type_to_a_layout():
    report = lines(PAYPAL, f"{DAY},Lottery Win,Completed,EUR,5.00,0,5.00,A,5.00")
    assert money(report, values={"type": {"Lottery Win": "other"}}) == ["other in 5.00 EUR"]


def test_a_row_whose_figures_disagree_says_by_how_much():
    stripe = lines(STRIPE, "t,2025-03-14T10:00:00Z,,eur,100.00,1.75,98.24,charge")
    assert column("net_difference", stripe) == [Decimal("-0.01")]
    assert column("net_difference", lines(ADYEN, BATCH[0].replace("95.00", "94.00"))) == [-1]


def test_a_layout_does_not_guess_the_order_of_day_and_month():
    row = "03/04/2025,03:00:00,PDT,Website Payment,Completed,EUR,5.00,0,5.00,A,5.00"
    assert "date_format" in refusal(lines(PAYPAL, row))


def test_a_columns_setting_or_our_own_column_names_win_over_any_layout():
    report = lines(PAYPAL, f"{DAY},Website Payment,Completed,EUR,5.00,0,5.00,A,5.00")
    assert layout(report, columns={"amount": "Net", "transaction_date": "Date"}) is None
    assert layout(f"{HEADER},{STRIPE.replace('currency,', '')}{ROW},t,2025-03-14,,1,0,1,charge\n") is None


def test_a_sign_is_a_direction_only_where_the_feed_says_so():
    report = f"{HEADER},type\n{ROW.replace('5.00', '-5.00')},chargeback\n{ROW},chargeback\n"
    assert column("amount", report) == [-5, 5]
    assert money(report, signed=True) == ["chargeback out 5.00 EUR", "chargeback in 5.00 EUR"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[layouts.a]\nbased_on = "strype"', "stripe_balance"),
        ('[layouts.a]\ncolumns = { ammount = "Gross" }', "ammount"),
        ('[feeds.a]\nsettles = "a"', "settles"),
    ],
)
def test_a_mistake_in_a_layout_or_a_feed_is_reported(text, message):
    with pytest.raises(NovapayError, match=message):
        parse_settings(text)
