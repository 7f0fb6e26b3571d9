"""No card number or security code is stored. The numbers are the card schemes' public test numbers."""

import json
import random
import uuid

import pytest

from novapay_assets.ingestion.cards.detection import card_in_id, is_card
from novapay_assets.ingestion.reader.reading import reread, survey
from novapay_assets_tests.ingestion.files import (
    HEADER,
    PAYMENT,
    ROW,
    as_bytes,
    as_csv,
    as_parquet,
    as_xlsx,
    column,
    records,
    refusal,
    source,
    table,
    with_each,
)

VISA, MASTERCARD, AMEX = "4111111111111111", "5555555555554444", "378282246310005"
FORMATS = {
    "csv": as_csv,
    "long csv": lambda rows: as_csv(rows * 400),
    "jsonl": lambda rows: "\n".join(map(json.dumps, rows)),
    "long jsonl": lambda rows: "\n".join(map(json.dumps, rows * 400)),
    "json": lambda rows: json.dumps({"data": rows}, indent=1),
    "xlsx": lambda rows: as_xlsx(Sheet=[list(rows[0]), *(list(row.values()) for row in rows)]),
    "parquet": as_parquet,
}


def leaked(text):
    """Returns the parts of the test card, its first digits and its code, that occur in the text."""
    return [secret for secret in (VISA[:8], "737") if secret in text]


def stored(data, **settings):
    """Returns everything that would be stored of a file, as one text to search."""
    return str(survey(as_bytes(data), source(**settings))) + str(
        [each | {"ordinal": 0, "_line": 0} for each in records(data, **settings)]
    )


@pytest.mark.parametrize("write", FORMATS.values(), ids=FORMATS)
def test_no_format_lets_a_card_through(write):
    secrets = {
        "Card Number": VISA,
        "cvv": 737,
        "note": "read out 5555 5555 5555 4444, CVC: 737",
        "ref": int(AMEX),
    }
    data = write([PAYMENT | secrets | {f"paid by {VISA}": "yes", "merchant_name": f"Shop {MASTERCARD}"}])
    kept = stored(data)
    assert not [
        secret for secret in (VISA[:8], MASTERCARD[:8], "5555 5555", AMEX[:8], "737") if secret in kept
    ]
    found = records(data)[0]
    assert (found["amount"], found["problem"]) == (5, None)
    assert found["extra"]["Card Number"] == "************1111"
    assert "2025-03-14T10:00:00Z" in found["raw"]


@pytest.mark.parametrize(
    "name",
    [
        "pan",
        "PAN",
        "cardNumber",
        "card_no",
        "cc_num",
        "Credit Card",
        "Numéro de carte",
        "Kartennummer",
        "CVV2",
        "card_cvc",
        "Security Code",
        "cryptogramme",
    ],
)
def test_a_card_column_is_known_by_its_name(name):
    assert "737" not in stored(with_each(name, ["7370000000000001"]))


@pytest.mark.parametrize(
    "secret",
    [
        {"card": {"number": VISA, "cvc": "737"}},
        {"cards": [{"number": int(VISA), "cvc": 737}]},
        {"checks": [{"name": "cvv", "value": "737"}]},
        {"payload": json.dumps({"pan": VISA, "csc": "737"})},
        {"card": f"{VISA} 737"},
        {"note": f"order 12 {VISA} 12/27"},
        {"note": "4111-1111-1111-1111"},
        {"note": "4111.1111.1111.1111"},
        {"note": "4.111111111111111e+15"},
        {"transaction_date": f"paid with {VISA}"},
        {VISA: {"seen": 1}},
    ],
    ids=str,
)
def test_a_card_is_found_wherever_it_hides(secret):
    kept = stored(json.dumps(PAYMENT | secret))
    assert "737" not in kept
    assert "11111" not in kept.replace("-", "").replace(".", "")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("transaction_id", VISA),
        ("original_transaction_id", VISA),
        ("payout_id", VISA),
        ("note", "4111111111111112"),
        ("note", "1741946400000"),
        ("iban", "DE89 3704 0044 0532 0130 00"),
        ("latitude", "41.11111111111111"),
        ("card_last4", "1111"),
        ("cvc_check", "pass"),
        ("japan", "737"),
        ("merchant_name", "CSC 1234"),
    ],
)
def test_a_value_that_is_not_a_card_is_unchanged(name, text):
    [found] = records(with_each(name, [text]))
    assert found["fields"][name] == text
    assert text in found["raw"]


@pytest.mark.parametrize(
    "data",
    [
        pytest.param(f"{HEADER},pan,cvv\n{ROW},x,{VISA[:12]},737\n", id="a shifted row"),
        pytest.param(f'{HEADER},pan,cvv\n{ROW},"{VISA},737\n', id="an unclosed quote"),
        pytest.param(f"{HEADER}\n{ROW},{VISA}\n", id="in a file with no card column"),
        pytest.param(
            json.dumps(PAYMENT) + f'\n{{"cvv":"737","pan":"{VISA[:12]}', id="the only line with a card"
        ),
    ],
)
def test_a_malformed_line_keeps_no_card(data):
    assert records(data)[-1]["problem"]
    assert not leaked(stored(data))


@pytest.mark.parametrize(
    "data",
    [
        f"t1,{VISA},737,Shop\n",
        json.dumps({VISA: [{"a": 1}], "b": [{"a": 1}]}),
        f'[{{"pan":"{VISA}","cvv":737',
    ],
)
def test_a_refusal_quotes_no_card(data):
    assert not leaked(refusal(data))


@pytest.mark.parametrize("write", FORMATS.values(), ids=FORMATS)
def test_cards_that_serve_as_customer_ids_become_tokens(write):
    data = write([PAYMENT | {"customer_id": text} for text in (VISA, "4111 1111 1111 1111", MASTERCARD)])
    assert "NOVAPAY_CARD_KEY" in refusal(data)
    first, again, other = column("customer_id", data, card_key="one")[:3]
    assert first == again != other
    assert first != column("customer_id", data, card_key="two")[0]
    assert "1111" not in stored(data, card_key="one")


def test_a_token_is_the_same_in_every_folder_and_when_read_again():
    sent, settings = with_each("PAN", [VISA]), {"card_key": "one", "columns": {"customer_id": "PAN"}}
    [token] = column("customer_id", f"customer_id\n{VISA}\n", "customers", card_key="one")
    assert column("customer_id", sent, **settings) == [token]

    def read_again(**first):
        reading = survey(sent.encode(), source(**first)).reading
        return reread(table(sent, **first)["fields"].combine_chunks(), source(**settings), reading)[2][0][
            "customer_id"
        ].as_py()

    assert read_again(**settings) == token
    assert read_again() is None, "the last four digits identify no customer"


def test_a_mistyped_card_does_not_leave_the_others_in_the_clear():
    *tokens, guest = column(
        "customer_id", with_each("customer_id", [*[VISA] * 9, VISA[:-1] + "2", "guest"]), card_key="one"
    )
    assert all(each.startswith("card_") for each in tokens)
    assert guest == "guest"


@pytest.mark.parametrize("guests", [1, 1000])
@pytest.mark.parametrize(
    "written",
    [
        VISA,
        f"{VISA}.0",
        f"{VISA},00",
        f"'{VISA}",
        f'="{VISA}"',
        "4.111111111111111E+15",
        "4111-1111-1111-1111",
        "4111%201111%201111%201111",
        "VISA 4111 1111 1111 1111",
        f"card:{VISA}",
        f"{VISA}|12/27",
        "4111-1111-1111-1111|12/27",
        "4111 1111 1111 1111 12/27",
        f"VISA{VISA}",
        f"1,{VISA}",
    ],
)
def test_one_card_among_other_customer_ids_becomes_a_token_however_it_is_written(written, guests):
    data = with_each("customer_id", [*(f"guest{n}" for n in range(guests)), "4111111111111112", written])
    assert "NOVAPAY_CARD_KEY" in refusal(data)
    assert "ids_look_like_cards = true" in refusal(data)
    [token] = column("customer_id", with_each("customer_id", [VISA]), card_key="one")
    assert column("customer_id", data, card_key="one")[-3:] == [
        f"guest{guests - 1}",
        "4111111111111112",
        token,
    ]


@pytest.mark.parametrize("key", [None, "one"])
def test_a_feed_can_say_that_its_ids_only_look_like_cards(key):
    data = with_each("customer_id", [VISA, MASTERCARD], note=AMEX)
    assert column("customer_id", data, card_key=key, ids_look_like_cards=True) == [VISA, MASTERCARD]
    assert AMEX not in stored(data, card_key=key, ids_look_like_cards=True)
    from_card_field = {"columns": {"customer_id": "pan"}, "ids_look_like_cards": True}
    assert "NOVAPAY_CARD_KEY" in refusal(with_each("pan", [VISA]), **from_card_field)


def test_no_uuid_hash_or_phone_number_passes_for_a_card():
    pick = random.Random(1)
    ids = [str(uuid.UUID(int=pick.getrandbits(128), version=4)) for _ in range(50_000)]
    ids += [f"{pick.getrandbits(96):024x}" for _ in range(50_000)]
    ids += [f"{pick.getrandbits(60):015x}a" for _ in range(50_000)]
    ids += [f"{start}{n:08}" for start in ("+49151", "gid://shopify/Customer/65432") for n in range(100)]
    assert [id for id in ids if card_in_id(id)] == []


@pytest.mark.parametrize("write", FORMATS.values(), ids=FORMATS)
@pytest.mark.parametrize("name", ["amount", "transaction_date"])
@pytest.mark.parametrize("written", [VISA, "4111 1111 1111 1111", f"{VISA}.00"])
def test_a_card_that_was_typed_as_an_amount_or_a_date_is_masked(write, name, written):
    data = write([PAYMENT | {name: written}])
    assert records(data)[0][name] is None
    assert "41111" not in stored(data).replace(" ", "")


@pytest.mark.parametrize(
    ("kind", "data"),
    [
        ("fx", f"currency,rate_date,rate\nUSD,2025-03-14,{VISA}\n"),
        ("fx", f"Date,USD,JPY\n2025-03-14,{VISA},160\n"),
        ("labels", f"transaction_id,is_fraud,labelled_at\nt,true,{VISA}\n"),
        ("customers", f"customer_id,effective_at\nc,{VISA}\n"),
        ("decisions", f"action,record_id,amount,decided_by,reason\nfix,r,{VISA},ana,why\n"),
    ],
)
def test_a_card_typed_as_a_number_or_a_date_is_masked_in_the_other_folders(kind, data):
    assert VISA[:8] not in str(records(data, kind))


def test_a_valid_amount_is_kept_though_it_passes_for_a_card():
    [found] = records(with_each("amount", ["4222222222222"], type="unheard of"))
    assert (found["amount"], found["fields"]["amount"]) == (4222222222222, "4222222222222")


@pytest.mark.parametrize(
    "start", ["25032025 1030", "250320251030", "300320251030", "30032025-1030", "2503141030001"]
)
def test_a_date_that_needs_a_date_format_is_not_masked(start):
    dates = [f"{start}{second:02}" for second in range(20)]
    assert any(map(is_card, dates))
    assert [
        each["fields"]["transaction_date"] for each in records(with_each("transaction_date", dates))
    ] == dates


@pytest.mark.parametrize(
    ("sent", "kept"),
    [
        (f"card%20{VISA}%20declined", "card%20************1111%20declined"),
        ("num=4111+1111+1111+1111", "num=****+****+****+1111"),
        ("4111%201111%201111%201111", "****%20****%20****%201111"),
        ("4111%2d1111%2D1111%2D1111", "****%2d****%2D****%2D1111"),
        (f"next=pan%253D%2520{VISA}", "next=pan%253D%2520************1111"),
        ("month%3D12%26cvv%3D738", "month%3D12%26cvv%3D***"),
        ("card%5Bcvc%5D=738&a=1", "card%5Bcvc%5D=***&a=1"),
        (f"{VISA}|12/27|737", "************1111|12/27|***"),
        ("50% off + 2%20for%201", "50% off + 2%20for%201"),
    ],
)
def test_a_card_is_found_in_url_encoded_text(sent, kept):
    [found] = records(with_each("note", [sent]))
    assert found["extra"]["note"] == kept
    assert kept in found["raw"]


@pytest.mark.parametrize(
    "text", ["424242******4242", "4242 42XX XXXX 4242", "424242xxxxxx4242", "42424242••••4242", "****4242"]
)
def test_a_number_that_arrived_masked_is_unchanged(text):
    assert column("extra", with_each("card_number", [text])) == [{"card_number": text}]
    assert text in records(json.dumps(PAYMENT | {"cards": [{"number": text}]}))[0]["extra"]["cards"]


@pytest.mark.parametrize("text", ["42424242424*4242", "4242424242424242***", "424242******4242 737"])
def test_a_number_that_is_barely_masked_is_masked(text):
    assert "424242" not in stored(with_each("card_number", [text]))


@pytest.mark.parametrize("padding", [0, 400])
@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("merchant_name,card_number,amount,currency,transaction_date", f"Shop, Inc,{VISA},1,EUR,2025-03-14"),
        ("merchant_name,pan,cvv,amount,currency,transaction_date", f"Shop, Inc,{VISA},737,1,EUR,2025-03-14"),
        ("transaction_date,merchant_name,cvv,amount,currency", "2025-03-14,Shop,,737,1,EUR"),
        ("merchant_name,pan,merchant_id,amount,currency,transaction_date", f"A,,{VISA},m,1,EUR,2025-03-14"),
        ("currency,transaction_date,merchant_name,pan,cvv,amount", f"EUR,2025-03-14,A, B,{VISA},737,1"),
        ("merchant_id,pan,cvv,amount,currency,transaction_date", f"{VISA},7370,1,EUR,2025-03-14,,"),
    ],
)
def test_a_shifted_row_of_the_right_width_keeps_no_card(header, row, padding):
    data = f"transaction_id,{header},note\n" + f"t,{row}\n" * (padding + 1)
    found = records(data)[0]
    assert found["fields"]["transaction_id"] == "t"
    assert found["problem"] or found["amount"] is None
    assert not leaked(stored(data))


@pytest.mark.parametrize("card", [f"{VISA},737", ","], ids=["a card", "no card"])
def test_a_row_that_needs_a_setting_can_be_read_again_despite_card_columns(card):
    sent = f"{HEADER},pan,cvv\n1001,1050,978,250314103000,Shop,{card}\n"
    fields, reading = table(sent)["fields"].combine_chunks(), survey(sent.encode(), source()).reading
    problems, _, [found] = reread(fields, source(date_format="%y%m%d%H%M%S"), reading)
    assert problems.to_pylist() == [None]
    assert [found[name].as_py() for name in ("transaction_id", "amount", "currency")] == ["1001", 1050, "EUR"]


@pytest.mark.parametrize("write", [FORMATS["jsonl"], FORMATS["json"], as_parquet])
@pytest.mark.parametrize(
    "secret",
    [
        {"cards": [{"number": "4111111111111112", "code": "737"}]},
        {"wallet": [{"card": {"code": 737}}]},
        {"methods": [{"code": "737", "number": VISA}]},
        {"attributes": [{"value": "737", "name": "cvv"}]},
        {"attributes": [{"name": "card_number", "value": "4111111111111112"}]},
        {"attributes": [{"value": 7370000000000001, "key": "PAN"}]},
        {"attributes": [{"label": "Card No", "text": "4111111111111112"}]},
        {"attributes": [["pan", "4111111111111112"]]},
    ],
    ids=str,
)
def test_a_card_in_a_list_is_known_by_its_path(secret, write):
    data = write([PAYMENT | secret | {"items": [{"code": "555"}]}])
    assert not leaked(stored(data))
    assert records(data)[0]["extra"]["items"] == '[{"code":"555"}]'


def test_a_timestamp_next_to_the_word_card_in_a_list_is_not_masked():
    methods = '[{"type":"card","created":1741946400000,"value":"49.90"}]'
    assert column("extra", with_each("methods", [methods])) == [{"methods": methods}]


def test_a_malformed_line_keeps_no_number_from_a_list_of_names_and_values():
    assert VISA[:8] not in stored(json.dumps(PAYMENT) + f'\n{{"a":[{{"name":"pan","value":"{VISA[:12]}')


def test_a_malformed_line_keeps_no_code_from_a_list_of_cards():
    assert "737" not in stored(json.dumps(PAYMENT) + '\n{"cards":[{"code":"737"')


@pytest.mark.parametrize("name", ["cvvnumber", "CVVNO", "cvccode", "card_sec_code", "sec_code", "SecCode"])
def test_a_code_column_is_known_by_its_name(name):
    assert column("extra", with_each(name, ["737"])) == [{name: "***"}]


def test_cid_is_a_code_only_beside_a_card_number():
    assert "7370" not in stored(with_each("CID", ["7370"], pan=AMEX))
    assert column("extra", with_each("CID", ["7370"])) == [{"CID": "7370"}]
    mapped = {"columns": {"customer_id": "CID"}}
    assert column("customer_id", with_each("CID", ["7370"], pan=AMEX), **mapped) == ["7370"]
