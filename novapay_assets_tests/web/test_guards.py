"""Tests who may see and do what, over plain HTTP."""

import csv
import io
import json
import re
import stat
from html import unescape
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from novapay_assets.cli.main import novapay
from novapay_assets.web.pages import ENDPOINTS
from novapay_assets.web.pages.uploads import safe_name
from novapay_assets_tests.commands import rows, run, stamps
from novapay_assets_tests.daemon import eventually
from novapay_assets_tests.site import Site
from novapay_assets_tests.web import stories
from novapay_assets_tests.web.served import PASSWORD, Client, add_team, served

PAGES = ("/", "/cases", "/risk", "/files", "/quarantine", "/payouts", "/close", "/activity")
PUBLIC = {"/login", "/setup"}
ACTIONS_OF = {
    "ana": {"/verdicts", "/verdicts/cases", "/verdicts/transactions", "/lists/change"},
    "cleo": {
        *("/quarantine/fix", "/quarantine/accept", "/quarantine/write-off", "/files/upload", "/files/land"),
        *("/files/void", "/payouts/match", "/payouts/unmatch", "/close/close", "/close/reopen"),
    },
    "vic": set(),
}
ACTIONS = {each.path for each in ENDPOINTS if each.method == "POST"} - PUBLIC


@pytest.fixture(scope="module")
def booked(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("web") / "home")
    stories.book(site)
    add_team(site)
    with served(site) as (site.url, _):
        yield site


def landed(site):
    return {
        str(path.relative_to(site.path / "landing"))
        for path in site.path.glob("landing/**/*")
        if path.is_file()
    }


def add_user(site, name, *options, password=PASSWORD):
    arguments = ["user", "add", name, *options, "--password-stdin"]
    return CliRunner().invoke(novapay, arguments, f"{password}\n", env={"NOVAPAY_HOME": str(site.path)})


def test_a_stranger_is_sent_to_the_login_by_every_page_and_action(booked):
    stranger, before = Client(booked.url), landed(booked)
    token = stranger.token("/login")
    for each in ENDPOINTS:
        if each.path not in PUBLIC:
            path = each.path.format(id="a1", section="weeks")
            answer = stranger.request(each.method, path, data={"csrf_token": token})
            assert (answer.status_code, answer.headers["location"][:6], answer.text) == (303, "/login", ""), (
                path
            )
    assert landed(booked) == before


@pytest.mark.parametrize("name", ACTIONS_OF)
def test_a_role_may_take_its_own_actions_and_no_other(booked, name):
    client = Client(booked.url, name)
    answers = {path: client.submit(path).status_code for path in ACTIONS - {"/logout"}}
    assert {path for path, status in answers.items() if status != 403} == ACTIONS_OF[name]
    # The forms were empty, which is a mistake to point out and no failure.
    assert set(answers.values()) <= {400, 403, 409}, answers


def test_no_action_is_taken_without_the_sessions_own_token(booked):
    assert add_user(booked, "root", "--role", "analyst", "--role", "controller").exit_code == 0
    client, others, before = Client(booked.url, "root"), Client(booked.url, "ana").token(), landed(booked)
    verdict = {"transactions": '[["shop", "a1"]]', "verdict": "good", "seen": 1}
    for path in ACTIONS | PUBLIC:
        for token in ({}, {"csrf_token": others}, {"csrf_token": "##é"}):
            answer = client.post(path, verdict | token)
            assert (answer.status_code, "token is missing" in answer.text) == (403, True), path
    assert landed(booked) == before


def test_the_pages_show_providers_text_as_text_and_write_nothing_to_the_lake(booked):
    client, before = Client(booked.url, "vic"), stamps(booked)
    pages = {path: client.get(path) for path in (*PAGES, "/search?id=a1", "/trace?id=e1", "/search?id=po_1")}
    assert {answer.status_code for answer in pages.values()} == {200}
    assert [path for path, answer in pages.items() if "<img src=x" in answer.text] == []
    assert all("&lt;img src=x" in pages[path].text for path in ("/cases", "/quarantine", "/search?id=a1"))
    assert "<button" not in pages["/quarantine"].text.partition("<main")[2]
    exported = csv.DictReader(io.StringIO(client.get("/cases.csv").content.decode("utf-8-sig")))
    assert [(row["customer_id"], row["at_stake_eur"]) for row in exported] == [
        ("alice", "3000.00"),
        ("bob/..?x=1", "2000.00"),
        ("carol", "1000.00"),
    ]
    assert stamps(booked) == before


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/cases?page=999&level=none&first=soon", 200),
        ("/cases?first=2025-03-15&last=2025-03-01", 200),
        ("/quarantine?page=-1", 200),
        ("/quarantine?rule=nonsense", 400),
        ("/close?period=1999-01", 404),
        ("/close/journal.csv?period=march", 400),
        ("/search?id=%27%22%00", 404),
        ("/customer?id=nobody", 404),
        ("/customer?id=bob%2F..%3Fx%3D1", 200),
        ("/risk/nothing.csv", 404),
        ("/static/../web/base.html", 404),
        *((f"/risk/{name}.csv", 200) for name in ("weeks", "disputes", "signals", "lists", "policies")),
    ],
)
def test_a_mistyped_address_gets_an_answer_and_no_failure(booked, path, status):
    assert Client(booked.url, "vic").get(path).status_code == status


def test_a_download_runs_no_formula(site):
    site.book({"lists/a.csv": "list,value,reason\nblocked,=cmd|x,@SUM(A1)\n"})
    add_team(site, ["vic"])
    with served(site) as (url, _):
        (row,) = csv.DictReader(
            io.StringIO(Client(url, "vic").get("/risk/lists.csv").content.decode("utf-8-sig"))
        )
    assert (row["value"], row["reason"]) == ("'=cmd|x", "'@SUM(A1)")


@given(st.text() | st.text("./\\ a\0\n") | st.text("語", min_size=90))
def test_any_name_of_an_upload_becomes_one_part_of_a_path(given_name):
    name = safe_name(given_name)
    assert Path("/landing/bank", name).resolve().parent == Path("/landing/bank")
    assert name.isprintable()
    assert len(name.encode()) <= 150


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"kind": "decisions"}, "Not a valid choice"),
        ({"kind": "../decisions"}, "Not a valid choice"),
        ({"kind": "transactions", "feed": "../decisions"}, "Use up to 50 letters"),
        ({"kind": "transactions", "feed": "2025-03"}, "named like a date"),
        ({"kind": "transactions"}, "Name the feed"),
    ],
)
def test_an_upload_goes_only_to_a_folder_for_data(booked, fields, message):
    answer = Client(booked.url, "cleo").submit(
        "/files/upload", {"file": ("a.csv", stories.STATEMENT)}, **fields
    )
    assert (answer.status_code, message in answer.text) == (400, True)


def test_an_upload_lands_once_in_its_own_folder_and_only_for_its_sender(site):
    add_team(site, ["cleo", "dirk"])
    with served(site) as (url, _):
        cleo, file = Client(url, "cleo"), {"file": ("../../decisions/close.csv", stories.STATEMENT)}
        preview = cleo.submit("/files/upload", file, kind="bank").text
        id = re.search(r'name="upload" value="(\w+)"', preview)[1]
        assert "2 records" in preview
        assert landed(site) == set()
        statuses = [
            each.submit("/files/land", upload=id).status_code for each in (Client(url, "dirk"), cleo, cleo)
        ]
        too_large = cleo.submit("/files/upload", {"file": ("a.csv", bytes(101 * 2**20))}, kind="bank")
    assert statuses == [409, 303, 409]
    (path,) = landed(site)
    assert re.fullmatch(r"bank/uploaded-[\dT.]+Z-cleo-/close\.csv", path)
    assert (too_large.status_code, "100 MiB" in too_large.text) == (413, True)


def test_the_first_user_is_created_once_through_the_link_and_sees_an_empty_home(site):
    with served(site) as (url, app):
        first, link = Client(url), f"/setup?token={app.state.site.setup_token}"
        assert [first.get(each).status_code for each in ("/setup", "/setup?token=x", link)] == [403, 403, 200]
        form = {"name": "Zoë", "password": PASSWORD, "again": PASSWORD, "csrf_token": first.token(link)}
        assert first.post("/setup", form).status_code == 403
        assert "The two passwords differ" in first.post(link, form | {"again": "x"}).text
        assert first.post(link, form).status_code == 303
        assert {path: first.get(path).status_code for path in PAGES} == dict.fromkeys(PAGES, 200)
        assert first.get("/search?id=a").status_code == 404
        run(site, "user", "remove", "zoë")
        assert first.get(link).status_code == 403


def test_a_session_ends_with_its_user_a_new_password_or_a_logout(site):
    add_team(site, ["ana", "ben", "cleo"])
    with served(site) as (url, _):
        ana, ben, cleo, copy = Client(url, "ANA"), Client(url, "ben"), Client(url, "cleo"), Client(url)
        copy.cookies.update(cleo.cookies)
        assert [each.get("/activity").status_code for each in (ana, ben, copy)] == [200] * 3
        run(site, "user", "remove", "ana")
        assert add_user(site, "ana", "--role", "viewer").exit_code == 0
        assert add_user(site, "ben", "--role", "viewer", "--replace").exit_code == 0
        cleo.submit("/logout")
        assert [each.get("/activity").status_code for each in (ana, ben, copy)] == [303] * 3


def test_failed_logins_are_limited_and_a_login_leads_to_no_other_site(site):
    add_team(site, ["ana", "ben"])
    with served(site) as (url, _):
        client = Client(url)
        assert [client.log_in("ana", "a guess").status_code for _ in range(6)] == [401] * 5 + [429]
        assert client.log_in("Ana").status_code == 429
        wanted = {
            "/risk%3Fweeks%3D2": "/risk?weeks=2",
            "//example.com": "/",
            "/%5Cexample.com": "/",
            "/%09/x": "/",
        }
        assert {
            each: Client(url).log_in("ben", path=f"/login?next={each}").headers["location"] for each in wanted
        } == wanted


def test_users_are_kept_with_hashed_passwords_in_a_private_file(site):
    assert add_user(site, "Ana Lima", "--role", "controller", "--role", "analyst").exit_code == 0
    refusals = [
        add_user(site, "ana lima", "--role", "viewer"),
        add_user(site, "a/b", "--role", "viewer"),
        add_user(site, "bo", "--role", "viewer", password="short"),
    ]
    assert [str(each.exception)[:14] for each in refusals] == [
        "ana lima is a ",
        "A name has up ",
        "A password has",
    ]
    assert rows(site, "user", "list") == [{"name": "Ana Lima", "roles": ["analyst", "controller"]}]
    file = site.path / "users.json"
    assert json.loads(file.read_text())["users"]["ana lima"]["password_hash"].startswith("$argon2id$")
    assert stat.S_IMODE(file.stat().st_mode) == 0o600


def test_an_entry_for_a_list_that_the_policy_lacks_needs_a_tick(site):
    add_team(site, ["ana"])
    with served(site) as (url, _):
        ana = Client(url, "ana")
        assert "does not use this list" in ana.submit("/lists/change", list="blokced", value="d-1").text
        assert landed(site) == set()
        answer = ana.submit("/lists/change?level=alert", list="watch", value="d-1", is_unused="y", case="c")
    assert answer.headers["location"] == "/search?level=alert&id=c"


def test_a_close_waits_for_a_pending_decision_and_a_decision_that_partly_applies_says_so(site):
    stories.book(site)
    add_team(site, ["cleo"])
    run(site, "quarantine", "write-off", "e1", "--reason", "a test", "--by", "dirk")
    run(site, "quarantine", "write-off", "e1", "n1", "--reason", "tests", "--by", "erik")
    with served(site) as (url, _):
        cleo = Client(url, "cleo")
        answer = cleo.submit("/close/close", period="2025-03", seen=1)
        assert (answer.status_code, "“Write off 2 records”, by erik" in answer.text) == (409, True)
        site.book()
        page = eventually(lambda: "partly applied" in (text := cleo.get("/activity").text) and text)
        assert "1 of 2 did not apply" in page
        assert cleo.submit("/close/close", period="2025-03", seen=2).status_code == 200


def test_a_payment_that_is_in_no_case_can_be_judged_from_its_history(booked):
    page = Client(booked.url, "ana").get("/trace?id=m1").text
    assert json.loads(unescape(re.search(r'name="transactions" value="([^"]+)"', page)[1])) == [
        ["shop", "m1"]
    ]
