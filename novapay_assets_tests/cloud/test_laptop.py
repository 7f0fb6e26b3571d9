"""A pass that uses no cloud service must not pay for importing a cloud client."""

import os
import subprocess
import sys

# Spark Connect needs google.protobuf and google.rpc, which reach no cloud.
CLOUD = ("dagster_gcp", "dagster_databricks", "databricks", "google.auth", "google.cloud", "google.api_core")
SCRIPT = f"""
import sys
from novapay_assets.cli.main import main
try:
    main()
finally:
    print([name for name in {CLOUD} if getattr(sys.modules.get(name), "__file__", None)])
    print([name for name in sys.modules if name.startswith("google.cloud.")])
"""


def test_a_pass_with_no_cloud_set_imports_no_client(site):
    command = [sys.executable, "-c", SCRIPT, "run", "--home", site.path]
    printed = subprocess.check_output(command, env=os.environ | {"NOVAPAY_ENGINE": "embedded"}, text=True)
    assert "The marts are at batch 0" in printed
    assert printed.splitlines()[-2:] == ["[]", "[]"]
