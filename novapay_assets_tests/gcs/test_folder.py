"""Tests listing, reading and writing objects through a folder in Cloud Storage."""

import gzip
import json
import os
import pickle
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from novapay_assets.errors import UsageError
from novapay_assets.lake.storage.folders import open_folder
from novapay_assets.lake.storage.gcs import folder as gcs
from novapay_assets.lake.storage.gcs.access import StorageError


def keys(folder, under=""):
    return [entry.key for entry in folder.list(under)]


def test_a_listing_follows_every_page(folder, emulator, monkeypatch):
    monkeypatch.setattr(gcs, "PAGE_SIZE", 2)
    for name in "abcde":
        folder.write(f"fx/{name}.csv", b"x")
    emulator.set_rules()
    assert keys(folder) == ["fx/a.csv", "fx/b.csv", "fx/c.csv", "fx/d.csv", "fx/e.csv"]
    assert len(emulator.requests()) == 3


def test_a_folder_ends_at_its_slash(folder, bucket):
    for name in ("top/fx/", "top/fx/a", "top/fx/deep/b", "top/fx2/c", "topmost/d"):
        bucket.blob(name).upload_from_string(b"")
    assert keys(folder) == ["fx/a", "fx/deep/b", "fx2/c"]
    assert keys(folder, "fx") == ["fx/a", "fx/deep/b"]
    folder.remove("fx")
    assert keys(open_folder(f"gs://{bucket.name}")) == ["top/fx2/c", "topmost/d"]


def test_any_name_is_listed_and_read_as_it_was_written(folder):
    @settings(max_examples=15)
    @given(st.text("aé日 #?%&+[]*'=:2F", min_size=1, max_size=8), st.binary(max_size=20))
    def round_trip(name, content):
        folder.write(f"in/{name}", content)
        (entry,) = folder.list("in")
        assert (entry.key, entry.size) == (f"in/{name}", len(content))
        assert pickle.loads(pickle.dumps(folder)).read_listed(entry) == content
        folder.remove("in")

    round_trip()


def test_an_object_overwritten_since_the_listing_is_not_read_in_its_place(folder):
    folder.write("a.csv", b"first")
    (listed,) = folder.list()
    folder.write("a.csv", b"other")
    with pytest.raises(FileNotFoundError):
        folder.read_listed(listed)
    assert folder.read_listed(folder.stat("a.csv")) == b"other"


def test_a_change_of_metadata_moves_neither_stamp_nor_arrival(folder, bucket):
    blob = bucket.blob("top/a.csv")
    blob.upload_from_string(b"x")
    created, before = blob.time_created.timestamp(), folder.stat("a.csv")
    blob.metadata = {"seen": "yes"}
    blob.patch()
    assert list(folder.list()) == [before]
    assert before.received_at == created


def test_an_object_with_content_encoding_comes_as_stored(folder, bucket):
    packed, blob = gzip.compress(b"0" * 10_000), bucket.blob("top/a.csv")
    blob.content_encoding = "gzip"
    blob.upload_from_string(packed)
    assert folder.read("a.csv") == packed


def test_a_missing_object_and_a_missing_bucket_give_different_errors(folder):
    assert folder.stat("a") is None
    with pytest.raises(FileNotFoundError):
        folder.read("a")
    with pytest.raises(StorageError, match="gs://misspelt/landing: there is no such bucket"):
        keys(open_folder("gs://misspelt/landing"))


def test_a_note_can_be_written_twice_in_a_second(folder, emulator):
    emulator.set_rules(paced=True)
    folder.write("note", b"1")
    folder.write("note", b"2")
    assert len(emulator.requests()) > 2, "the server never pushed back"
    assert folder.read("note") == b"2"


@pytest.mark.parametrize(
    ("status", "kind", "message"),
    [
        pytest.param(401, StorageError, "GOOGLE_APPLICATION_CREDENTIALS", id="no valid credentials"),
        pytest.param(403, StorageError, "needs storage.objects.get", id="a missing permission is named"),
        pytest.param(503, StorageError, "did not answer", id="an outage"),
        pytest.param(400, OSError, "a fault that the test asked for", id="an error of this one file"),
    ],
)
def test_a_failed_read_is_explained(folder, emulator, status, kind, message):
    emulator.set_rules(faults=[{"request": "GET", "status": status}])
    with pytest.raises(kind, match=message):
        replace(folder, patience_seconds=0.5).read("a")


def test_naming_the_emulator_once_sends_the_engines_there_too(emulator, monkeypatch):
    monkeypatch.delenv("GOOGLE_SERVICE_ACCOUNT_KEY")
    open_folder("gs://any")
    key = json.loads(os.environ["GOOGLE_SERVICE_ACCOUNT_KEY"])
    assert (key["gcs_base_url"], key["disable_oauth"]) == (emulator.url, True)


def test_an_emulator_for_the_engines_alone_is_refused(monkeypatch):
    monkeypatch.delenv("STORAGE_EMULATOR_HOST")
    with pytest.raises(UsageError, match="split between two servers"):
        open_folder("gs://any")
