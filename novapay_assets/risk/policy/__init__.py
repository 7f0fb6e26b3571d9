"""The risk policy: signals, each a condition over features with its points, and features of its own."""

import hashlib
import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, ConfigDict, Field

from novapay_assets.errors import UsageError
from novapay_assets.ingestion.cards.detection import mask_text
from novapay_assets.ingestion.reader.rows import as_map
from novapay_assets.lake.batches import Batch
from novapay_assets.lake.schema import TEXT
from novapay_assets.risk.features.fields import IDENTITIES
from novapay_assets.risk.policy import conditions, mistakes, syntax
from novapay_assets.risk.policy.conditions import Reader
from novapay_assets.risk.policy.declared import Declared
from novapay_assets.risk.policy.lists import Lists
from novapay_assets.risk.policy.syntax import InvalidCondition, Node
from novapay_assets.risk.tables import READABLE
from novapay_assets.toml_file import TomlFile

MAX_FEATURES = 50


class InvalidPolicy(UsageError):
    pass


class Signal(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)
    when: str
    points: int = Field(ge=-1_000_000, le=1_000_000)
    # On trial: it is named, and adds no points.
    shadow: bool = False


def column_of(declared: str) -> str:
    """Where a frame has a declared feature, whose name may be that of any other column."""
    return f"declared_feature_{declared}"


def _names(signals: list[str], fired: Mapping[str, np.ndarray], count: int) -> pa.Array:
    grid = np.array([fired[name] for name in signals], bool).reshape(len(signals), count).T
    offsets = np.concatenate([[0], grid.sum(axis=1).cumsum()]).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, pa.array(signals, TEXT).take(grid.nonzero()[1].copy()))


class Policy(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)
    review: int = Field(default=40, ge=-(10**12), le=10**12)
    alert: int = Field(default=70, ge=-(10**12), le=10**12)
    signals: dict[str, Signal] = {}
    features: dict[str, Declared] = Field(default={}, max_length=MAX_FEATURES)
    # The features that it compares without regard to letter case. A batch stores them with its policy.
    _caseless: tuple[str, ...] = conditions.WORDS

    @property
    def version(self) -> str:
        """A hash of what the policy means. Its comments and layout do not change it."""
        # What a policy does not use is left out, so that it keeps the version that its scores name.
        meaning = self.model_dump(exclude=None if self.features else {"features"})
        meaning["signals"] = {n: each.model_dump(exclude_defaults=True) for n, each in self.signals.items()}
        return hashlib.sha256(json.dumps(meaning).encode()).hexdigest()[:12]

    @property
    def trees(self) -> list[Node]:
        """All that it reads."""
        own = [tree for feature in self.features.values() for tree in feature.trees]
        return [*own, *(syntax.tree(signal.when) for signal in self.signals.values())]

    @property
    def columns(self) -> set[str]:
        return {name for tree in self.trees for name in syntax.columns(tree)}

    @property
    def lists(self) -> set[str]:
        return syntax.lists(self.trees)

    def reader(self, rows: pa.RecordBatch, lists: Lists) -> Reader:
        """Of the rows' features, with the declared ones under their own names."""
        given = dict(zip(rows.column_names, rows.columns, strict=True))
        built_in = {name: given[name] for name in (*READABLE.names, *conditions.WHEN.names) if name in given}
        plain = Reader(pa.record_batch(built_in), lists)
        own = {n: each.with_zeros(given.get(column_of(n)), plain) for n, each in self.features.items()}
        return Reader(pa.record_batch(built_in | own), lists, self._caseless)

    def outcome(self, rows: pa.RecordBatch, lists: Lists) -> dict[str, pa.Array]:
        """Each row's `score`, `level`, `reasons`, `shadow_reasons` and `declared_inputs`."""
        reader = self.reader(rows, lists)
        fired = {name: reader.fires(syntax.tree(signal.when)) for name, signal in self.signals.items()}
        live = [name for name, signal in self.signals.items() if not signal.shadow]
        score = sum((self.signals[name].points * fired[name] for name in live), np.zeros(len(rows), np.int64))
        levels = pa.array(["low", "review", "alert"])
        return {
            "score": pa.array(score),
            "level": levels.take((score >= self.review).astype(np.int8) + (score >= self.alert)),
            "reasons": _names(live, fired, len(rows)),
            "shadow_reasons": _names([name for name in fired if name not in live], fired, len(rows)),
            "declared_inputs": as_map({n: reader.rows[n].cast(TEXT) for n in self.features}, len(rows)),
        }


class _PolicyFile(TomlFile):
    def invalid(self, why: str, *key: str) -> InvalidPolicy:
        return InvalidPolicy(self.locate(key, mask_text(why)))

    @contextmanager
    def naming(self, section: str, name: str, *key: str) -> Iterator[None]:
        try:
            yield
        except InvalidCondition as fault:
            raise self.invalid(f"{section.removesuffix('s')} {name}: {fault}", section, name, *key) from None


def _try_feature(file: _PolicyFile, name: str, feature: Declared) -> None:
    if not re.fullmatch("[a-z][a-z0-9_]{0,99}", name):
        raise file.invalid(f"feature {name}: name it in lower case, with digits and _", "features", name)
    reader = conditions.trial()
    tries: dict[str, Callable[[], object]] = {
        "by": lambda: feature.key(reader),
        "where": lambda: reader.truth(syntax.tree(feature.where or "true")),
        "value": lambda: feature.share(reader),
        "within": lambda: feature.window,
    }
    for key, work_out in tries.items():
        with file.naming("features", name, key):
            work_out()


# Each look of the sensor, and each pass, reads the same text again.
@lru_cache(8)
def parse_policy(text: str, source: str = "policy.toml") -> Policy:
    """Raises InvalidPolicy, unless the policy can be worked out on any transaction."""
    file = _PolicyFile(text, source)
    try:
        policy = file.load(Policy)
    except UsageError as error:
        raise InvalidPolicy(source + mask_text(str(error).removeprefix(source))) from None
    if policy.review > policy.alert:
        raise file.invalid("review is above alert", "review")
    for name, feature in policy.features.items():
        _try_feature(file, name, feature)
    for name, signal in policy.signals.items():
        with file.naming("signals", name, "when"):
            conditions.trial(policy.features).truth(syntax.tree(signal.when))
    return policy


@lru_cache(8)
def checked_policy(text: str, source: str) -> Policy:
    """A policy that is yet to be used, which must also be free of mistakes."""
    policy, file = parse_policy(text, source), _PolicyFile(text, source)
    for name, feature in policy.features.items():
        with file.naming("features", name):
            if name in (*READABLE.names, *conditions.WHEN.names, *IDENTITIES, *syntax.SHORTHANDS):
                raise InvalidCondition("that name is taken by a built-in one")
            for tree in feature.trees:
                mistakes.refuse(tree)
    for name, signal in policy.signals.items():
        with file.naming("signals", name, "when"):
            mistakes.refuse(syntax.tree(signal.when))
    return policy


def policy_of(batch: Batch) -> Policy:
    policy = parse_policy(batch.policy).model_copy()
    policy._caseless = tuple(batch.caseless)
    return policy


def read_policy(file: Path) -> Policy:
    try:
        return checked_policy(file.read_text("utf-8-sig"), str(file))
    except OSError as error:
        raise InvalidPolicy(f"{file} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InvalidPolicy(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
