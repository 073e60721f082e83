"""Lets a bare `dagster asset materialize --select metrics` work in a checkout.

That command reads neither workspace.yaml nor .env in time to find the code, but it does read
variables. An editable install therefore gets a .pth file that sets them, and only when the
working folder is this checkout. A wheel gets nothing.
"""

import tempfile
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CheckoutVariables(BuildHookInterface):
    def initialize(self, version, build_data):
        if version != "editable":
            return
        variables = {
            "DAGSTER_CLI_ASSET_MATERIALIZE_MODULE_NAME": "gub_pipeline.definitions",
            "DAGSTER_HOME": str(Path(self.root, "dagster_home")),
        }
        root = str(Path(self.root).resolve())
        here = f"os.path.exists('workspace.yaml') and os.path.realpath('.') == {root!a}"
        line = f"import os; {here} and os.environ.update({variables!a} | dict(os.environ))\n"
        # The command calls itself superseded by one that needs a project of another shape.
        line += (
            "import warnings; warnings.filterwarnings('ignore', '.*`asset_materialize_command`')\n"
        )
        self.scratch = tempfile.TemporaryDirectory()
        source = Path(self.scratch.name, "gub_pipeline_checkout.pth")
        source.write_text(line)
        build_data["force_include_editable"][str(source)] = source.name
