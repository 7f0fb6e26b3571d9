"""A Databricks workspace: signing in, deploying the package, and running a job."""

import base64
import io
import logging
import os
import uuid
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import timedelta
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

from databricks.sdk import WorkspaceClient, errors
from databricks.sdk.core import Config
from databricks.sdk.service import compute, jobs
from databricks.sdk.service.workspace import ImportFormat

from novapay_assets import __version__
from novapay_assets.errors import NovapayError, UsageError
from novapay_assets.pipeline.databricks import wheel
from novapay_assets.pipeline.databricks.job import code_digest
from novapay_assets.settings import Home

# How long a call is retried, and how long a job may run. A job that times out keeps what it has committed.
RETRY_SECONDS = 45
JOB_LIMIT = timedelta(hours=12)

# A job runs this script. A wheel task would be simpler, but the emulator cannot run one.
_LAUNCHER = '''"""Starts a NOVAPAY pass. Written by `novapay deploy`."""

import os
import sys

# Databricks has installed the wheel. An emulator installs nothing.
if "DATABRICKS_RUNTIME_VERSION" not in os.environ:
    sys.path.insert(0, sys.argv[1])

from novapay_assets.pipeline.databricks.job import main

main()
'''

log = logging.getLogger(__name__)


class _TaskTriedOnce(jobs.SubmitTask):
    """A task without retries. Serverless would retry it, but Pipes reads only the first attempt."""

    def as_dict(self) -> dict[str, Any]:
        # The Jobs API accepts these fields,
        # but the SDK version that dagster-databricks allows has them only for saved jobs.
        return super().as_dict() | {"disable_auto_optimization": True, "max_retries": 0}


def require_shared_paths(home: Home) -> None:
    """Raises unless landing and the lake are in buckets, and the volume's path is valid.

    The sensor and the job run on different machines, and must see the same files.
    """
    for key, place in (("landing", home.landing), ("lake", home.lake)):
        if not place.startswith("gs://"):
            raise UsageError(
                f"{key} is {place}, a folder of this machine, which a Databricks job cannot see. "
                f'Set {key} = "gs://BUCKET/{key}" in novapay.toml.'
            )
    volume = home.settings.databricks.volume or ""
    if not volume.startswith("/Volumes/") or volume.count("/") < 4:
        raise UsageError(f'databricks.volume is "{volume}", not of the form /Volumes/CATALOG/SCHEMA/VOLUME.')


@contextmanager
def explained(doing: str, needs: str) -> Iterator[None]:
    """Converts the SDK's errors to messages. `doing` names the action, and `needs` the access it takes."""
    try:
        yield
    except errors.Unauthenticated as error:
        raise NovapayError(
            f"Databricks refused the credentials: {error}. Renew the token or the client secret."
        ) from error
    except (errors.PermissionDenied, errors.NotFound) as error:
        raise NovapayError(f"Databricks refused {doing}: {error}. This needs {needs}.") from error
    except OSError as error:  # the SDK's errors and its time-outs are all of this kind
        cause = " ".join(str(error.__cause__ or error).split())[:400]
        raise NovapayError(
            f"Databricks failed, or did not answer, while {doing}: {cause}. Nothing committed was lost. "
            "Check the network and the workspace's status, and run again."
        ) from error


class Workspace:
    """The workspace that the environment's Databricks credentials lead to."""

    def __init__(self, home: Home) -> None:
        self.settings = home.settings.databricks
        if not self.settings.volume:
            raise UsageError(
                'Databricks needs a Unity Catalog volume. Set volume = "/Volumes/CATALOG/SCHEMA/VOLUME" '
                "under [databricks] in novapay.toml."
            )
        try:
            config = Config(
                retry_timeout_seconds=RETRY_SECONDS,
                http_timeout_seconds=60,
                product="novapay",
                product_version=__version__,
            )
        except (ValueError, OSError) as error:
            raise UsageError(
                "Could not sign in to Databricks. Set DATABRICKS_HOST, with DATABRICKS_TOKEN or with "
                f"DATABRICKS_CLIENT_ID and DATABRICKS_CLIENT_SECRET. ({error})"
            ) from None
        # An emulator runs its jobs on this machine, so they can see local folders.
        self.is_emulated = urlsplit(config.host).hostname in ("127.0.0.1", "::1", "localhost")
        if not self.is_emulated:
            require_shared_paths(home)
        self.client = WorkspaceClient(config=config)
        self.volume = self.settings.volume
        self._digest = code_digest()
        self.wheel = f"{self.volume}/wheels/{wheel.name(self._digest)}"

    def using_volume(self) -> AbstractContextManager[None]:
        needs = f"the volume {self.volume}, with USE CATALOG, USE SCHEMA, READ VOLUME and WRITE VOLUME"
        return explained("using the volume", needs)

    def using_secrets(self) -> AbstractContextManager[None]:
        needs = f"WRITE on the secret scope {self.settings.secret_scope}, which `novapay deploy` creates"
        return explained("using the secret scope", needs)

    @cached_property
    def user(self) -> str:
        with explained("signing in", "a user or service principal with workspace access"):
            return str(self.client.current_user.me().user_name)

    @property
    def launcher(self) -> str:
        """The workspace path of the script that a job runs."""
        return f"/Workspace/Users/{self.user}/novapay/launch_{self._digest}.py"

    def deploy(self) -> None:
        """Uploads the launcher and the wheel, and creates the secret scope.

        Earlier wheels stay in the volume, because a running job may still need one.
        """
        with explained("writing the launcher", f"CAN MANAGE on /Workspace/Users/{self.user}"):
            self.client.workspace.mkdirs(self.launcher.rpartition("/")[0])
            content = base64.b64encode(_LAUNCHER.encode()).decode()
            self.client.workspace.import_(
                self.launcher, content=content, format=ImportFormat.AUTO, overwrite=True
            )
        with self.using_secrets():
            if self.settings.secret_scope not in {scope.name for scope in self.client.secrets.list_scopes()}:
                self.client.secrets.create_scope(self.settings.secret_scope)
        with self.using_volume():
            self.client.files.create_directory(self.wheel.rpartition("/")[0])
            self.client.files.upload(self.wheel, io.BytesIO(wheel.build(self._digest)), overwrite=True)

    def _managing_libraries(self) -> AbstractContextManager[None]:
        needs = f"CAN MANAGE on the cluster {self.settings.cluster}"
        return explained("managing the cluster's libraries", needs)

    def other_wheels(self) -> list[str]:
        """Returns the wheels of other NOVAPAY releases on the configured cluster.

        A job's wheel stays installed on a cluster, even after a restart.
        """
        # The emulator has no Libraries API, and installs nothing.
        with self._managing_libraries(), suppress(errors.NotImplemented):
            if cluster := self.settings.cluster:
                libraries = (each.library for each in self.client.libraries.cluster_status(cluster))
                paths = (each.whl for each in libraries if each and each.whl)
                return [path for path in paths if wheel.is_ours(path) and path != self.wheel]
        return []

    def uninstall_other_wheels(self) -> list[str]:
        """Uninstalls the wheels of other releases, and returns their paths.

        Databricks removes them at the cluster's next restart, so a running job is not disturbed.
        """
        if (paths := self.other_wheels()) and self.settings.cluster:
            with self._managing_libraries():
                libraries = [compute.Library(whl=path) for path in paths]
                self.client.libraries.uninstall(self.settings.cluster, libraries)
        return paths

    def require_deployed(self) -> None:
        with self.using_volume():
            try:
                self.client.files.get_metadata(self.wheel)
                self.client.workspace.get_status(self.launcher)
            except errors.NotFound:
                raise UsageError(
                    f"This release of NOVAPAY is not in the workspace, as {self.wheel} with its launcher. "
                    "Run `novapay deploy`."
                ) from None

    def share_secrets(self, names: Collection[str]) -> None:
        """Copies these environment variables to the secret scope.

        Call it before each job, so that no job uses a key that has since been changed on this host.
        """
        with self.using_secrets():
            for name in names:
                self.client.secrets.put_secret(
                    self.settings.secret_scope, name, string_value=os.environ[name]
                )

    def _submit(self, name: str, arguments: Sequence[str]) -> int:
        script = jobs.SparkPythonTask(self.launcher, [self.wheel, *arguments])
        task, environments = _TaskTriedOnce("pass", spark_python_task=script), None
        if self.settings.cluster:
            task.existing_cluster_id = self.settings.cluster
            task.libraries = [compute.Library(whl=self.wheel)]
        else:
            task.environment_key = "novapay"
            version = str(self.settings.environment_version)
            environment = compute.Environment(environment_version=version, dependencies=[self.wheel])
            environments = [jobs.JobEnvironment("novapay", environment)]
        submitted = self.client.jobs.submit(
            run_name=name,
            tasks=[task],
            environments=environments,
            timeout_seconds=int(JOB_LIMIT.total_seconds()),
            # The SDK repeats a request whose response was lost, which must not start a second run.
            idempotency_token=uuid.uuid4().hex,
        )
        return submitted.run_id

    def run(self, name: str, arguments: Sequence[str]) -> jobs.Run:
        """Runs a job and returns the run once it has ended, whether or not it succeeded.

        If the wait is interrupted, the run is cancelled.
        """
        cluster = self.settings.cluster
        needs = f"CAN MANAGE on the cluster {cluster}" if cluster else "serverless jobs to be enabled"
        with explained("running the job", needs):
            run_id = self._submit(name, arguments)
            try:
                log.info("Waiting for Databricks run %d.", run_id)
                with suppress(errors.OperationFailed):
                    self.client.jobs.wait_get_run_job_terminated_or_skipped(run_id, JOB_LIMIT)
                return self.client.jobs.get_run(run_id)
            except BaseException:
                with suppress(OSError):
                    self.client.jobs.cancel_run(run_id)
                raise

    def why_failed(self, run: jobs.Run) -> str:
        """Returns Databricks' own account of a failed run, for a job that reported no error itself."""
        messages = [run.state.state_message if run.state else None]
        for task in run.tasks or []:
            with suppress(OSError):
                output = self.client.jobs.get_run_output(task.run_id or 0)
                messages.append(output.error or (output.logs or "").strip().rpartition("\n")[2])
        return "; ".join(" ".join(each.split())[:400].rstrip(".") for each in messages if each)
