"""A pass costs seconds, so each example has few, and each is dense. BOOKS_EXAMPLES=100 runs more."""

import os

from hypothesis import settings
from hypothesis.stateful import run_state_machine_as_test

from novapay_assets_tests.books.machine import Machine
from novapay_assets_tests.site import Site


def test_the_proof_the_ledger_and_the_bridge_stay_exact(tmp_path_factory, monkeypatch):
    run_state_machine_as_test(
        lambda: Machine(Site(tmp_path_factory.mktemp("books")), monkeypatch),
        settings=settings(max_examples=int(os.environ.get("BOOKS_EXAMPLES", 2)), stateful_step_count=4),
    )
