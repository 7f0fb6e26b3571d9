"""Notifications of alerts and failures: composing them, queueing them in the outbox, and sending them."""
