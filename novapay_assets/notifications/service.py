"""One Apprise URL, which may have several recipients.

Apprise fails a whole URL if one recipient fails. Its services do note each recipient, and each piece of a
long message, that was delivered, but they forget when the call ends. Here each note becomes a receipt for
the outbox to keep, so that a later attempt skips what has arrived.
"""

import hashlib
from collections.abc import Collection
from typing import Any
from urllib.parse import unquote

import apprise
from apprise.plugins.email import NotifyEmail

from novapay_assets.notifications.message import Attempt, Message

# Apprise allows 4, after which a slow receiver that did get the message would get it again and again.
ANSWER_SECONDS = 60


def key_of(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="surrogateescape")).hexdigest()[:16]


class Service:
    def __init__(self, url: str) -> None:
        self._url = url
        self._receipts: set[str] = set()
        self._apprise = apprise.Apprise(asset=apprise.AppriseAsset(app_id="NOVAPAY", async_mode=False))
        self._is_known = self._apprise.add(url)
        if not self._is_known:
            return
        plugin: Any = self._apprise[0]
        self._plugin = plugin
        if "rto=" not in url:
            plugin.socket_read_timeout = ANSWER_SECONDS
        if "overflow=" not in url:
            # A service would refuse a message that is too long for it, for ever.
            plugin.overflow_mode = apprise.OverflowMode.SPLIT
        if isinstance(plugin, NotifyEmail):
            # Apprise fails a mail if one of its copies is refused, so each address gets a mail of its own.
            plugin.targets += [(False, address) for address in sorted(plugin.cc | plugin.bcc)]
            plugin.cc, plugin.bcc = set(), set()
        plugin.is_delivered, plugin.mark_delivered = self._is_delivered, self._mark_delivered

    def _receipt(self, target: object, per_message: bool) -> str:
        piece, _ = self._plugin._slot(target, per_message)
        # A recipient that the URL names keeps its receipts when others are added or removed. Any other
        # target, such as a position in the list, means something only under this very URL.
        is_named = isinstance(target, str) and target in unquote(self._url)
        scope = (is_named and self._plugin.url_id()) or self._url
        # A bare object stands for all the recipients. Its repr would differ from one process to the next.
        return key_of(repr((scope, piece, "all" if type(target) is object else [target])))

    def _is_delivered(self, key: object, per_message: bool = False) -> bool:
        return self._receipt(key, per_message) in self._receipts

    def _mark_delivered(self, key: object, per_message: bool = False) -> None:
        self._receipts.add(self._receipt(key, per_message))

    def send(self, message: Message, receipts: Collection[str] = ()) -> Attempt:
        """Sends what has no receipt yet."""
        if not self._is_known:
            return Attempt(False, error="is no URL that Apprise knows")
        self._receipts = set(receipts)
        sent = self._apprise.notify(
            message.body, message.title, message.kind, body_format=apprise.NotifyFormat.TEXT
        )
        attempt = Attempt(bool(sent), self._receipts.difference(receipts))
        return attempt._replace(error="reached only some of its recipients") if self._receipts else attempt
