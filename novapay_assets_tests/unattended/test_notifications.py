import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from novapay_assets.checks import declaration
from novapay_assets.checks.findings import Finding
from novapay_assets.defs.single_pass import run_once
from novapay_assets.lake.batches import CommitLog
from novapay_assets.lake.store import Lake
from novapay_assets.notifications import batches, dispatch, failures
from novapay_assets.notifications.hooks import notifier_of
from novapay_assets.notifications.message import escape
from novapay_assets.notifications.outbox import Outbox, back_off_seconds
from novapay_assets.pipeline.all_checks import all_checks
from novapay_assets_tests.daemon import eventually
from novapay_assets_tests.site import payment, payments
from novapay_assets_tests.unattended.receivers import SECRET, mailbox, webhook

POLICY = '[signals.large]\nwhen = "amount_eur >= 1000"\npoints = 80'
WARNS, FAILS, PASSES = Finding(False, "3 held"), Finding(False, "3 held", "error"), Finding(True, "none held")
STAYS = Finding(False, "nothing new", earlier=["at 10:00 UTC: a field"])
# With a message that has waited for a day.
OUTBOX_OF_0_2_0 = """
create table memory (key text primary key, value text not null);
create table messages (
    id integer primary key autoincrement,
    audience text not null, content text not null, posted_at real not null
);
create table attempts (
    message integer references messages on delete cascade, receiver text,
    failures integer not null, sent integer not null, primary key (message, receiver)
);
create table digests (batch integer primary key, sent_at real not null);
insert into messages values (1, 'operations', '{"audience": "operations", "kind": "failure",
    "title": "NOVAPAY: A pass failed", "body": "The disk is full.", "batches": []}', strftime('%s') - 86400);
pragma user_version = 1;
"""


def named(name):
    """Returns the check of this name, or else an ordinary check that is given the name."""

    def function(context):
        return PASSES

    function.__name__ = name
    return all_checks().get(name) or declaration.check(step="silver", remedy="")(function)


def test_a_pass_notifies_its_alerts_and_its_refusal_once_and_not_its_history(site, monkeypatch):
    site.configure(policy=POLICY)
    site.book({"transactions/old.csv": payments(payment("old", "9000"))})
    large = [payment(f"t{n}", 1000 + n, merchant="<!channel> @here") for n in range(25)]
    site.land({"transactions/a.csv": payments(*large, payment("small")), "fx/bad.csv": "x,y\n1,2\n"})
    with webhook() as fraud, mailbox() as operations:
        monkeypatch.setenv("NOVAPAY_NOTIFY_FRAUD", fraud.url)
        monkeypatch.setenv("NOVAPAY_NOTIFY", operations.url)
        monkeypatch.setattr("novapay_assets.notifications.notifier._STAMP_SECONDS", 60)
        assert run_once(site.home).exit_code == 1
        # Other settings have the file tried, and refused, again.
        site.configure("[quarantine]\nwarn_above_records = 5")
        assert run_once(site.home).exit_code == 1
        (site.path / "landing/fx/bad.csv").unlink()
        assert run_once(site.home).exit_code == 0
        eventually(lambda: not notifier_of(site.path).undelivered())

    # 25 × 1000, and 0 + 1 + … + 24.
    assert fraud.titles() == ["25 fraud alerts, 25300.00 EUR at stake"]
    lines = fraud.taken[0]["message"].splitlines()
    assert lines[0] == "- t24: 1,024.00 EUR, at ‹!channel› ＠here, score 80: large"
    assert (lines[19][:5], lines[20]) == ("- t5:", "… and 5 more.")
    assert "novapay explain" in lines[21]
    subjects = [mail["Subject"] for mail in operations.taken]
    assert subjects == ["NOVAPAY: 1 file refused", "NOVAPAY: Check refused_files recovered"]
    assert ["fx/bad.csv" in mail.get_body().get_content() for mail in operations.taken] == [True, False]
    assert site.sql("select path, notified_at > scored_at from mart_latency order by batch") == [
        ("transactions/old.csv", None),
        ("transactions/a.csv", True),
    ]


def test_the_alert_on_a_fixed_record_gives_its_new_values(site):
    site.configure(policy=POLICY)
    site.book({"transactions/a.csv": payments(payment("a", "20", currency="EURO", merchant="Shpo"))})
    decision = "action,decided_by,reason,transaction_id,amount,currency,merchant_name\n"
    site.book({"decisions/fix.csv": decision + "fix,ana,typos,a,2000,EUR,Shop\n"})
    digest = batches.alert_digest(CommitLog(Lake.of(site.home)), 1, 2)
    assert digest.body.splitlines()[0] == "- a: 2,000.00 EUR, at Shop, score 80: large"


def test_a_receiver_that_hangs_delays_no_booking_and_gets_each_digest_once(site, hook, monkeypatch):
    monkeypatch.setattr(dispatch, "_PATIENCE_SECONDS", 0)
    site.configure(policy=POLICY)
    hook.answers.clear()
    for name in ("a", "b"):
        site.land({f"transactions/{name}.csv": payments(payment(name, "2000"))})
        assert run_once(site.home).exit_code == 0
        assert hook.called.wait(120)
    assert (site.sql("select count(*) from mart_alerts"), hook.taken) == ([(2,)], [])

    hook.answers.set()
    eventually(lambda: not notifier_of(site.path).undelivered())
    assert [message["message"][:3] for message in hook.taken] == ["- a", "- b"]
    site.land({"transactions/c.csv": payments(payment("c"))})
    run_once(site.home)
    assert site.sql("select batch from mart_latency where notified_at > published_at order by 1") == [
        (1,),
        (2,),
    ]


def test_a_receiver_that_was_down_catches_up_in_order_and_the_others_get_no_repeat(site, hook, monkeypatch):
    notifier = notifier_of(site.path)
    with webhook() as down:
        monkeypatch.setenv("NOVAPAY_NOTIFY", f"{hook.url}, {down.url}")
        down.refuses = lambda message: True
        for name in ("first", "poison", "last"):
            notifier.notify_finding(named(name), WARNS)
        titles = ["Check first warns", "Check poison warns", "Check last warns"]
        undelivered = notifier.finish()
        assert hook.titles() == titles
        assert "3 notifications kept for later: URL 2 of NOVAPAY_NOTIFY" in undelivered

        down.refuses = lambda message: "poison" in message["title"]
        notifier.retry()
        eventually(lambda: len(down.taken) == 2)
        down.refuses = lambda message: False
        notifier.retry()
        assert notifier.finish() == ""
    assert (hook.titles(), down.titles()) == (titles, [titles[0], titles[2], titles[1]])
    assert SECRET not in undelivered
    assert SECRET.encode() not in b"".join(file.read_bytes() for file in (site.path / "outbox").iterdir())


def test_a_closed_mailbox_brings_the_others_no_repeat_and_no_delay(site, monkeypatch):
    notifier = notifier_of(site.path)
    titles = [f"Check {name} warns" for name in "abcd"]
    with mailbox() as server:
        server.closed = {"left@example.com", "copied@example.com"}
        url = f"{server.url}&bcc=boss@example.com&cc=copied@example.com"
        monkeypatch.setenv("NOVAPAY_NOTIFY", url.replace("to=", "to=left@example.com,"))
        for names in ("a", "bcd"):
            for name in names:
                notifier.notify_finding(named(name), WARNS)
            undelivered = notifier.finish()
        assert server.subjects == {"ops@example.com": titles, "boss@example.com": titles}
        assert "URL 1 of NOVAPAY_NOTIFY, for operations, reached only some of its recipients" in undelivered

        # One address is taken out of the URL, and the other mailbox is opened again.
        monkeypatch.setenv("NOVAPAY_NOTIFY", url)
        server.closed = set()
        notifier.retry()
        assert notifier.finish() == ""
    assert server.subjects == {f"{name}@example.com": titles for name in ("ops", "boss", "copied")}
    assert b"example.com" not in (site.path / "outbox/outbox.db").read_bytes()


def test_an_old_outbox_is_delivered_and_a_receiver_that_stays_down_is_left_alone(site, monkeypatch):
    notifier = notifier_of(site.path)
    (site.path / "outbox").mkdir()
    with closing(sqlite3.connect(site.path / "outbox/outbox.db")) as database:
        database.executescript(OUTBOX_OF_0_2_0)
    with mailbox() as server:
        server.closed = {"ops@example.com"}
        monkeypatch.setenv("NOVAPAY_NOTIFY", server.url)
        for _ in range(2):
            notifier.retry()
            assert "1 notification kept for later" in notifier.finish()
        assert server.bounces == 1

        # A new message does not wait for the next retry, and the old one goes ahead of it.
        server.closed = set()
        notifier.notify_finding(named("new"), WARNS)
        assert notifier.finish() == ""
    assert server.subjects == {"ops@example.com": ["A pass failed", "Check new warns"]}


@pytest.mark.parametrize(
    ("failing_for", "wait"),
    [
        pytest.param(30, 0, id="no wait in the first minute"),
        pytest.param(300, 240, id="after five minutes, four"),
        pytest.param(86_400, 3_600, id="never more than an hour"),
    ],
)
def test_retries_back_off(failing_for, wait):
    assert back_off_seconds(failing_for) == wait


def test_a_mistyped_url_is_named_by_its_place_and_loses_no_message(site, hook, monkeypatch):
    monkeypatch.setenv("NOVAPAY_NOTIFY", f"slak://{SECRET}")
    site.configure("timezon = 1")
    done = site.cli("run")
    assert done.returncode == 2
    assert "URL 1 of NOVAPAY_NOTIFY, for operations, is no URL that Apprise knows" in done.stderr
    assert SECRET not in done.stdout + done.stderr

    monkeypatch.setenv("NOVAPAY_NOTIFY", hook.url)
    notifier = notifier_of(site.path)
    notifier.retry()
    assert (notifier.finish(), hook.titles()) == ("", ["A pass failed"])
    assert 'unknown key "timezon"' in hook.taken[0]["message"]


def test_a_failure_is_notified_even_without_an_outbox(site, hook):
    (site.path / "outbox").write_text("not a folder")
    site.configure('lake = "policy.toml/lake"')
    assert run_once(site.home).exit_code == 1
    eventually(lambda: hook.taken)
    assert hook.titles() == ["A pass failed"]


def found(*offenders):
    return Finding(False, "some found", offenders=list(offenders))


def silent(*feeds):
    return Finding(not feeds, "silence", offenders=[f"{feed}: silent for 30 hours" for feed in feeds])


@pytest.mark.parametrize(
    ("check", "findings", "notified"),
    [
        pytest.param("c", [PASSES, PASSES], [], id="all is well"),
        pytest.param("c", [WARNS, WARNS, PASSES, PASSES], ["warns", "recovered"], id="once, and its end"),
        pytest.param("c", [WARNS, FAILS, FAILS, WARNS], ["warns", "failed"], id="worse is news"),
        pytest.param("c", [FAILS, PASSES, FAILS], ["failed", "recovered", "failed"], id="a relapse"),
        pytest.param(
            "new_fields",
            [found("b"), found("a field"), STAYS, PASSES],
            ["warns", "warns"],
            id="an event has no end",
        ),
        pytest.param("new_fields", [STAYS, STAYS], ["warns"], id="an event that a killed run found"),
        pytest.param(
            "refunds_match",
            [found("a"), found("a"), found("a", "b"), PASSES],
            ["warns", "warns", "recovered"],
            id="each further record",
        ),
        pytest.param(
            "feed_silence",
            [silent("a"), silent("a"), silent("a", "b"), silent("b"), silent()],
            ["warns", "warns", "recovered for a", "recovered for b"],
            id="each feed by itself",
        ),
    ],
)
def test_a_check_is_notified_when_it_changes(check, findings, notified):
    outbox = Outbox.in_memory()
    titles = [
        message.title for each in findings for message in failures.on_finding(outbox, named(check), each)
    ]
    assert titles == [f"Check {check} {words}" for words in notified]


def test_a_failure_is_notified_once_for_each_cause():
    outbox = Outbox.in_memory()
    full = "The disk is full. Free some space (part-{}.parquet)"
    messages = [
        *failures.on_failure(outbox, "pass", full.format(1), "2 new files"),
        *failures.on_failure(outbox, "pass", full.format(2)),
        *failures.on_failure(outbox, "publication", full.format(3)),
        *failures.on_success(outbox, "checks"),
        *failures.on_failure(outbox, "pass", "Permission was denied."),
        *failures.on_success(outbox, "pass"),
        *failures.on_success(outbox, "pass"),
    ]
    assert [message.title for message in messages] == [
        "A pass failed",
        "A pass failed",
        "Passes succeed again",
    ]
    assert "neither booked nor scored: 2 new files." in messages[0].body


def test_a_kill_during_a_check_ends_with_the_next_check_and_hides_no_later_kill():
    outbox = Outbox.in_memory()
    messages = [
        *failures.on_failure(outbox, "checks", "It was killed."),
        *failures.on_success(outbox, "checks", "new_fields"),
        *failures.on_failure(outbox, "pass", "It was killed."),
    ]
    assert [each.title for each in messages] == [
        "The checks could not run",
        "The checks run again",
        "A pass failed",
    ]


@given(
    st.lists(
        st.text(max_size=5) | st.sampled_from(["<!here>", "@all", "[a](b)", "http://", "\r\n", "\u202e"])
    )
)
def test_a_provider_s_text_is_one_line_with_no_mention_tag_or_link(parts):
    line = escape("".join(parts), 40)
    assert line.isprintable()
    assert len(line) <= 40
    assert not any(mark in line for mark in ("<", ">", "@", "](", "://"))


def test_nothing_that_sends_is_loaded_until_someone_listens():
    probe = "import sys, novapay_assets.defs.single_pass; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True, check=True).stdout
    assert "novapay_assets.defs.notifications" in loaded.split()
    assert not {"apprise", "novapay_assets.notifications.notifier"} & set(loaded.split())
