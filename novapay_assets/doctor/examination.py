"""All the probes that a home's settings call for. A cloud that is not configured is not even imported."""

from importlib import import_module

from novapay_assets.doctor import engine, places
from novapay_assets.doctor.probe import Probes, failed
from novapay_assets.errors import UsageError
from novapay_assets.lake.failures import explain
from novapay_assets.lake.findings import Finding
from novapay_assets.settings import Home


def examine(start: bool) -> Probes:
    try:
        home = Home.open()
    except (UsageError, OSError) as error:
        yield "settings", failed(explain(error), "Nothing else can be checked until this is mended.")
        return
    settings = home.settings
    yield "settings", Finding(True, f"{home.path / 'novapay.toml'} is valid; the engine is {settings.engine}")
    yield from places.probes(home)
    yield from engine.probes(home, start)
    clouds = {"bigquery": settings.bigquery.project, "databricks": settings.engine == "databricks"}
    for name in filter(clouds.get, clouds):
        try:
            yield from import_module(f"{__package__}.{name}").probes(home)
        except Exception as error:
            yield name, failed(explain(error))
