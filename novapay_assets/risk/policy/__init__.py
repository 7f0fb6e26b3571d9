"""The risk policy: signals, each a condition over features with its points."""

import hashlib
import json
import re
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from novapay_assets.errors import UsageError
from novapay_assets.lake.batches import Batch
from novapay_assets.lake.schema import TEXT
from novapay_assets.risk.policy import conditions


class InvalidPolicy(UsageError):
    pass


class Signal(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)
    when: str
    points: int = Field(ge=-1_000_000, le=1_000_000)


class Policy(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)
    review: int = Field(default=40, ge=-(10**12), le=10**12)
    alert: int = Field(default=70, ge=-(10**12), le=10**12)
    signals: dict[str, Signal] = {}
    words: ClassVar[tuple[str, ...]] = conditions.WORDS

    @property
    def version(self) -> str:
        """A hash of what the policy means. Its comments and layout do not change it."""
        return hashlib.sha256(json.dumps(self.model_dump()).encode()).hexdigest()[:12]

    def outcome(self, features: pa.RecordBatch) -> dict[str, pa.Array]:
        """Each row's `score`, `level` and `reasons`."""
        fired = np.zeros((len(features), len(self.signals)), bool)
        score = np.zeros(len(features), np.int64)
        truths = conditions.each_fires(
            (signal.when for signal in self.signals.values()), features, self.words
        )
        for index, signal in enumerate(self.signals.values()):
            fired[:, index] = next(truths)
            score += signal.points * fired[:, index]
        levels = pa.array(["low", "review", "alert"])
        offsets = np.concatenate([[0], fired.sum(axis=1).cumsum()]).astype(np.int32)
        names = pa.array(list(self.signals), TEXT).take(fired.nonzero()[1].copy())
        return {
            "score": pa.array(score),
            "level": levels.take((score >= self.review).astype(np.int8) + (score >= self.alert)),
            "reasons": pa.ListArray.from_arrays(offsets, names),
        }


class _Format1Policy(Policy):
    """Letter case counted in all its comparisons, and its scores must replay."""

    words = ()


@dataclass(frozen=True)
class _Text:
    text: str
    source: str

    def invalid(self, why: str, *path: str) -> InvalidPolicy:
        at = 0
        for part in path:
            # A key stands before an equals sign, a dot or a bracket, which a word in a condition seldom does.
            key = rf"""(^|[\[.{{,])[ \t]*["']?({re.escape(part)})["']?[ \t]*[=.\]]"""
            for found in re.compile(key, re.MULTILINE).finditer(self.text, max(at - 1, 0)):
                if "#" not in self.text[self.text.rfind("\n", 0, found.start(2)) + 1 : found.start(2)]:
                    at = found.start(2)
                    break
        return InvalidPolicy(f"{self.source}, line {self.text.count(chr(10), 0, at) + 1}: {why}")


def parse_policy(text: str, source: str = "policy.toml") -> Policy:
    file = _Text(text, source)
    try:
        policy = Policy(**tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        raise InvalidPolicy(f"{source}: {error}") from None
    except ValidationError as error:
        first = error.errors()[0]
        path = [str(part) for part in first["loc"]]
        raise file.invalid(f"{'.'.join(path)}: {first['msg']}", *path) from None
    if policy.review > policy.alert:
        raise file.invalid("review is above alert", "review")
    for name, signal in policy.signals.items():
        try:
            conditions.check(signal.when)
        except conditions.InvalidCondition as fault:
            raise file.invalid(f"signal {name}: {fault}", "signals", name, "when") from None
    return policy


def policy_of(batch: Batch) -> Policy:
    policy = parse_policy(batch.policy)
    return _Format1Policy(**dict(policy)) if batch.format == 1 else policy


def read_policy(file: Path) -> Policy:
    try:
        return parse_policy(file.read_text("utf-8-sig"), str(file))
    except OSError as error:
        raise InvalidPolicy(f"{file} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InvalidPolicy(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
