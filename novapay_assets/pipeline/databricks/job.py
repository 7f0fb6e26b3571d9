"""A pass as a Databricks job: what Dagster sends it, what it does, and what it answers through Pipes."""

import base64
import hashlib
import json
import logging
import os
import tempfile
from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

import dagster_pipes as pipes

from novapay_assets.errors import NovapayError, UsageError
from novapay_assets.lake.failures import explain
from novapay_assets.lake.findings import Finding
from novapay_assets.pipeline.tasks import Progress, Runner, Task
from novapay_assets.settings import Home, Settings

CARD_KEY = "NOVAPAY_CARD_KEY"
# These go through a secret scope. The order names them, and holds no value.
SECRETS = (CARD_KEY, "GOOGLE_SERVICE_ACCOUNT_KEY")


def sources(folder: Traversable | None = None, under: str = "novapay_assets") -> Iterator[tuple[str, bytes]]:
    """This package's files, by their names in a wheel."""
    for child in sorted((folder or files(under)).iterdir(), key=lambda child: child.name):
        if child.name.startswith(".") or child.name == "__pycache__":
            continue
        if child.is_dir():
            yield from sources(child, f"{under}/{child.name}")
        else:
            yield f"{under}/{child.name}", child.read_bytes()


def code_digest() -> str:
    return hashlib.sha256(repr(list(sources())).encode()).hexdigest()[:16]


def order_for(home: Home, tasks: Sequence[Task]) -> dict[str, Any]:
    """All that the job needs of a home. Spark's settings stay behind: they may hold a password."""
    settings = home.settings.model_dump(mode="json", exclude_unset=True, exclude={"spark", "bigquery"})
    return {
        "code": code_digest(),
        "tasks": list(map(asdict, tasks)),
        "home": str(home.path),
        "settings_saved_at": home.settings_saved_at,
        "settings": settings | {"engine": "databricks", "landing": home.landing, "lake": home.lake},
        # As bytes, so that a faulty policy is found faulty there too.
        "files": {
            file.name: base64.b64encode(file.read_bytes()).decode()
            for file in (home.policy_file, home.simulation_file)
            if file.exists()
        },
        "secrets": [name for name in SECRETS if os.environ.get(name)],
    }


def result_of(answer: dict[str, Any]) -> Progress | Finding:
    return Finding(**answer) if "passed" in answer else Progress(**answer)


def _take_secrets(names: Collection[str], scope: str) -> None:
    if CARD_KEY not in names:
        # With a key that the sensor lacks, it would ask for a refused file to be tried again for ever.
        os.environ.pop(CARD_KEY, None)
    for name in names:
        if not os.environ.get(name):
            from databricks.sdk import WorkspaceClient

            os.environ[name] = WorkspaceClient().dbutils.secrets.get(scope, name)


def _carry_out(order: dict[str, Any], folder: Path) -> Iterator[tuple[Task, Progress | Finding]]:
    if order["code"] != code_digest():
        raise UsageError(
            "The cluster has loaded another release of NOVAPAY. Nothing was changed. Run `novapay deploy`, "
            "which uninstalls the other releases. Then restart the cluster, and run again."
        )
    settings = Settings.model_validate(order["settings"])
    _take_secrets(order["secrets"], settings.databricks.secret_scope)
    for name, content in order["files"].items():
        (folder / name).write_bytes(base64.b64decode(content))
    home = Home(folder, settings, order["settings_saved_at"])
    yield from Runner(home).run_all(Task(**task) for task in order["tasks"])


def main() -> None:
    with (
        pipes.open_dagster_pipes(
            params_loader=pipes.PipesCliArgsParamsLoader(),
            context_loader=pipes.PipesUnityCatalogVolumesContextLoader(),
            message_writer=pipes.PipesUnityCatalogVolumesMessageWriter(),
        ) as session,
        tempfile.TemporaryDirectory() as folder,
    ):
        order = dict(session.extras)
        log = logging.getLogger("novapay_assets")
        log.setLevel(logging.INFO)
        log.handlers = list(session.log.handlers)

        def answer(content: dict[str, Any]) -> None:
            # A message names the policy where its reader can edit it.
            text = json.dumps(content).replace(folder, json.dumps(order["home"])[1:-1])
            session.report_custom_message(json.loads(text))

        try:
            for task, result in _carry_out(order, Path(folder)):
                answer({"task": task.name, "result": asdict(result)})
        except Exception as error:
            exit_code = error.exit_code if isinstance(error, NovapayError) else 1
            answer({"end": {"error": explain(error), "exit_code": exit_code}})
            raise
        answer({"end": {}})
