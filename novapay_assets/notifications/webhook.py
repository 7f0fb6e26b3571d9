"""Posts events to the program at NOVAPAY_WEBHOOK_URL, as the Standard Webhooks specification says."""

import os
from collections.abc import Collection
from contextlib import suppress

import requests
from standardwebhooks import webhooks
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from novapay_assets import __version__
from novapay_assets.lake.clock import now
from novapay_assets.notifications.message import Attempt, Message
from novapay_assets.notifications.receivers import WEBHOOK_SECRET

# The specification recommends 15 to 30 seconds.
_ANSWER_SECONDS = 30


class Webhook:
    def __init__(self, url: str) -> None:
        self._url, self._session = url, requests.Session()
        self._signer: webhooks.Webhook | None = None
        with suppress(ValueError, webhooks.EmptyWebhookSecretError):
            self._signer = webhooks.Webhook(os.environ.get(WEBHOOK_SECRET, "").strip())

    def send(self, event: Message, receipts: Collection[str] = ()) -> Attempt:
        """Posts one event. Each try has its own timestamp and signature, and the event's own id."""
        if not self._signer:
            return Attempt(False, error=f"gets nothing until {WEBHOOK_SECRET} is whsec_ and a key in base64")
        at = now()
        headers = {
            "content-type": "application/json",
            "user-agent": f"novapay/{__version__}",
            "webhook-id": event.title,
            "webhook-timestamp": str(int(at.timestamp())),
            "webhook-signature": self._signer.sign(event.title, at, event.body),
        }
        # An error's own text can quote the URL, which may hold a secret.
        try:
            answer = self._session.post(
                self._url,
                event.body.encode(),
                headers=headers,
                timeout=_ANSWER_SECONDS,
                allow_redirects=False,
            )
        except requests.exceptions.SSLError:
            return Attempt(False, error="has a TLS certificate that cannot be verified")
        except (requests.ConnectionError, requests.Timeout):
            return Attempt(False, error="did not answer")
        except (requests.RequestException, ValueError):
            return Attempt(False, error="is not a working http:// or https:// URL")
        wait = 0.0
        with suppress(KeyError, InvalidHeader):
            wait = Retry().parse_retry_after(answer.headers["retry-after"])
        status = answer.status_code
        return Attempt(200 <= status < 300, error=f"answered with the status {status}", retry_after=wait)
