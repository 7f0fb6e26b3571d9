"""The signed events that programs receive, against a real HTTP server on loopback."""

import base64
import hmac
import json
import re
import runpy
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from unittest.mock import Mock

import pytest

from novapay_assets.defs.single_pass import run_once
from novapay_assets.notifications import events
from novapay_assets.notifications.hooks import notifier_of
from novapay_assets_tests.commands import run
from novapay_assets_tests.daemon import eventually
from novapay_assets_tests.site import payment, payments

KEY = b"a key of twenty-four bytes or more"
SECRET = f"whsec_{base64.b64encode(KEY).decode()}"
POLICY = """signals.large = { when = "amount_eur >= 100", points = 40 }
signals.huge = { when = "amount_eur >= 1000", points = 30 }"""


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.tries.append((self.headers, body))
        status, headers = self.server.answer
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def program(site, monkeypatch):
    site.configure(policy=POLICY)
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.tries, server.answer = [], (204, {})
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        monkeypatch.setenv("NOVAPAY_WEBHOOK_URL", f"http://127.0.0.1:{server.server_port}/s3cret-path")
        monkeypatch.setenv("NOVAPAY_WEBHOOK_SECRET", SECRET)
        yield server
        server.shutdown()


def verified(program):
    """Returns the events, after checking each signature as the specification defines it."""
    for headers, body in program.tries:
        signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
        assert (
            headers["webhook-signature"]
            == f"v1,{base64.b64encode(hmac.digest(KEY, signed, 'sha256')).decode()}"
        )
    return [json.loads(body) for _, body in program.tries]


def score(site, files):
    """Scores the files and sends their events, without a Dagster run. Returns what is undelivered."""
    notifier = notifier_of(site.path)
    notifier.notify_new_batches()
    site.book(files)
    notifier.notify_new_batches()
    return notifier.finish()


def test_a_pass_posts_each_flagged_score_and_each_verdict_once(site, program):
    sent = (
        payment("small"),
        payment("review", 100, customer="c"),
        payment("zürich", "1000.50", customer="c"),
    )
    site.land({"transactions/a.csv": payments(*sent)})
    run_once(site.home)
    run(site, "verdict", "review", "fraud", "--by", "ana", "--reason", "not hers")
    site.land({"labels/a.csv": "transaction_id,is_fraud\nsmall,false\n"})
    run_once(site.home)
    eventually(lambda: not notifier_of(site.path).undelivered())

    alert, review, verdict = verified(program)
    assert [each["type"] for each in (alert, review, verdict)] == ["alert.created"] * 2 + ["verdict.created"]
    ((case_id, version),) = site.sql("select distinct case_id, policy_version from mart_alerts")
    assert (
        alert["data"].items()
        >= {
            **{"feed": "default", "transaction_id": "zürich", "case_id": case_id, "amount": "1000.50"},
            **{"currency": "EUR", "status": "approved", "level": "alert", "score": 70},
            **{"reasons": ["large", "huge"], "policy_version": version},
        }.items()
    )
    assert verdict["data"] == review["data"] | {
        "verdict": "fraud",
        "decided_by": "ana",
        "reason": "not hers",
        "batch": 2,
    }
    assert len({headers["webhook-id"] for headers, _ in program.tries}) == 3


def test_a_batch_sends_its_largest_alerts_and_counts_the_rest(site, program):
    count = events.MAX_ALERTS_PER_BATCH + 7
    score(site, {"transactions/a.csv": payments(*(payment(n, 100 + n) for n in range(count)))})
    eventually(lambda: not notifier_of(site.path).undelivered())
    *alerts, rest = verified(program)
    assert [each["data"]["transaction_id"] for each in alerts] == [str(n) for n in range(count - 1, 6, -1)]
    assert (rest["type"], rest["data"]) == ("alerts.omitted", {"count": 7, "batch": 1})


@pytest.mark.parametrize(
    ("answer", "tries"),
    [
        pytest.param((500, {}), 2, id="an error"),
        pytest.param((307, {"location": "/elsewhere"}), 2, id="a redirect is not followed"),
        pytest.param((429, {"retry-after": "600"}), 1, id="the receiver asks for a pause"),
    ],
)
def test_a_retry_keeps_the_event_s_id(site, program, answer, tries):
    program.answer = answer
    undelivered = score(site, {"transactions/a.csv": payments(payment("a", 100))})
    assert undelivered.endswith(f"NOVAPAY_WEBHOOK_URL answered with the status {answer[0]}.")
    program.answer, notifier = (200, {}), notifier_of(site.path)
    notifier.retry()
    assert bool(notifier.finish()) == (tries == 1)
    assert len(verified(program)) == tries
    assert len({(headers["webhook-id"], body) for headers, body in program.tries}) == 1
    stored = b"".join(file.read_bytes() for file in (site.path / "outbox").iterdir())
    assert not any(secret in stored for secret in (b"s3cret-path", SECRET.encode()))


def test_nothing_is_sent_unsigned_and_nothing_is_lost_meanwhile(site, program, monkeypatch):
    monkeypatch.delenv("NOVAPAY_WEBHOOK_SECRET")
    assert "until NOVAPAY_WEBHOOK_SECRET is" in score(
        site, {"transactions/a.csv": payments(payment("a", 100))}
    )
    assert program.tries == []
    monkeypatch.setenv("NOVAPAY_WEBHOOK_SECRET", SECRET)
    notifier_of(site.path).retry()
    assert (notifier_of(site.path).finish(), len(verified(program))) == ("", 1)


def test_the_manual_s_receiver_takes_the_events(site, program, tmp_path, capsys, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/notifications.md").read_text("utf-8")
    (code,) = re.findall(r"(?ms)^```python\n(.*?)^```", page)
    (file := tmp_path / "receiver.py").write_text(code)
    with monkeypatch.context() as patch:
        patch.setattr("http.server.HTTPServer", Mock())
        program.RequestHandlerClass = runpy.run_path(str(file))["Receiver"]
    assert score(site, {"transactions/a.csv": payments(payment("t-1041", 100))}) == ""
    assert "alert.created t-1041" in capsys.readouterr().out
