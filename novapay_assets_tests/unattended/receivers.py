"""A real HTTP server and a real SMTP server on loopback, which record the notifications that they receive."""

import email
import email.policy
import json
import threading
from collections import defaultdict
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.controller import Controller

from novapay_assets_tests.daemon import free_port

SECRET = "s3cret-t0ken"


class Webhook(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"json://127.0.0.1:{self.server_port}/{SECRET}"
        self.taken = []
        self.refuses = lambda message: False
        # While this event is cleared, the server leaves requests unanswered.
        self.answers = threading.Event()
        self.answers.set()
        self.called = threading.Event()

    def titles(self):
        return [message["title"].removeprefix("NOVAPAY: ") for message in self.taken]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.called.set()
        self.server.answers.wait()
        refused = self.server.refuses(message)
        if not refused:
            self.server.taken.append(message)
        self.send_response(500 if refused else 200)
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def webhook():
    with Webhook() as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server
        finally:
            server.answers.set()
            server.shutdown()


class Mailbox:
    def __init__(self, port):
        self.url = f"mailto://127.0.0.1:{port}?from=novapay@example.com&to=ops@example.com&smtp=127.0.0.1"
        self.taken = []
        self.closed = set()
        self.bounces = 0
        self.subjects = defaultdict(list)

    async def handle_RCPT(self, _server, _session, envelope, address, _options):
        if address in self.closed:
            self.bounces += 1
            return "550 No such mailbox"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, _server, _session, envelope):
        self.taken.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        for address in envelope.rcpt_tos:
            self.subjects[address].append(self.taken[-1]["Subject"].removeprefix("NOVAPAY: "))
        return "250 OK"


@contextmanager
def mailbox():
    port = free_port()
    controller = Controller(Mailbox(port), hostname="127.0.0.1", port=port)
    controller.start()
    try:
        yield controller.handler
    finally:
        controller.stop()
