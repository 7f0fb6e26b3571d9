"""Tests the lease that lets only one writer at a time work on a lake in Cloud Storage."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from novapay_assets.lake.storage.folders import LOCK_WAIT_SECONDS, Busy
from novapay_assets.lake.storage.gcs import lease
from novapay_assets.lake.storage.gcs.access import StorageError
from novapay_assets_tests.daemon import eventually

DAY = 86_400


@pytest.fixture(autouse=True)
def quick_polls(monkeypatch):
    monkeypatch.setattr(lease, "POLL_SECONDS", 0.05)


def abandoned_lease(bucket):
    """Writes the lock object that a killed writer would leave, and returns it."""
    blob = bucket.blob("top/lock")
    blob.metadata = {"holder": "process 7 on elsewhere", "token": "theirs"}
    blob.upload_from_string(b"")
    return blob


def set_clock(monkeypatch, ahead):
    clock = SimpleNamespace(time=lambda: time.time() + ahead, monotonic=time.monotonic, sleep=time.sleep)
    monkeypatch.setattr(lease, "time", clock)


def test_a_second_writer_is_refused_by_name_until_the_first_ends(folder):
    with folder.lock("lock"), pytest.raises(Busy, match=f"process {os.getpid()} on "), folder.lock("lock", 0):
        pass
    with pytest.raises(ZeroDivisionError), folder.lock("lock", 0):
        _ = 1 / 0
    with folder.lock("lock", 0) as check:
        check()


def test_concurrent_writers_take_turns(folder):
    folder.write("count", b"0")

    def add_one(_):
        with folder.lock("lock") as check:
            count = int(folder.read("count"))
            time.sleep(0.05)
            check()
            folder.write("count", str(count + 1).encode())

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(add_one, range(6)))
    assert folder.read("count") == b"6"


def test_one_wait_outlasts_a_dead_writer():
    assert lease.TERM_SECONDS + lease.POLL_SECONDS < LOCK_WAIT_SECONDS <= 60


@pytest.mark.parametrize("ahead", [0, DAY, -DAY])
def test_a_dead_writers_lease_lasts_its_term_whatever_our_clock_says(folder, bucket, monkeypatch, ahead):
    monkeypatch.setattr(lease, "TERM_SECONDS", 1)
    set_clock(monkeypatch, ahead)
    theirs = abandoned_lease(bucket)
    with folder.lock("lock"):
        assert (bucket.get_blob("top/lock").time_created - theirs.time_created).total_seconds() >= 1


def test_a_lease_that_ran_out_long_ago_costs_no_wait(folder, bucket, monkeypatch):
    monkeypatch.setattr(lease, "TERM_SECONDS", 0.1)
    abandoned_lease(bucket)
    time.sleep(0.2)
    with folder.lock("lock", wait_seconds=0) as check:
        check()


def test_the_lease_is_renewed_while_its_holder_is_busy_even_after_an_outage(
    folder, bucket, emulator, monkeypatch
):
    monkeypatch.setattr(lease, "RENEW_SECONDS", 0.1)
    with folder.lock("lock"):
        emulator.set_rules(faults=[{"request": "POST", "status": 403, "times": 2}])
        eventually(emulator.injected_statuses)
        first = bucket.get_blob("top/lock").generation
        eventually(lambda: emulator.injected_statuses() == [403, 403])
        eventually(lambda: bucket.get_blob("top/lock").generation != first)


def test_a_writer_that_lost_its_lease_stops_and_leaves_it_alone(folder, bucket):
    with folder.lock("lock") as check:
        theirs = abandoned_lease(bucket)
        with pytest.raises(lease.LeaseLost):
            check()
    assert bucket.get_blob("top/lock").generation == theirs.generation


def test_a_host_that_slept_renews_before_it_commits(folder, bucket, monkeypatch):
    with folder.lock("lock") as check:
        first = bucket.get_blob("top/lock").generation
        set_clock(monkeypatch, DAY)
        check()
        assert bucket.get_blob("top/lock").generation != first


def test_no_commit_while_the_lease_cannot_be_confirmed(folder, emulator):
    with folder.lock("lock") as check:
        emulator.set_rules(faults=[{"request": "lock", "status": 403}])
        with pytest.raises(StorageError):
            check()
        assert 403 in emulator.injected_statuses()


def test_a_lease_is_held_even_if_the_response_to_its_write_was_lost(folder, emulator):
    emulator.set_rules(faults=[{"request": "POST", "status": 503, "times": 1, "after": True}])
    with folder.lock("lock", 0) as check:
        assert emulator.injected_statuses() == [503]
        check()


def test_a_short_hold_is_released_within_the_limit_on_writes(folder, bucket, emulator):
    emulator.set_rules(paced=True)
    with folder.lock("lock"):
        pass
    assert 429 in emulator.injected_statuses()
    assert not bucket.get_blob("top/lock").metadata.get("holder")
