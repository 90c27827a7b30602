import subprocess
import sys
from pathlib import Path

from opforge.base.settings import Settings
from opforge.store.database import Database
from support import TOKEN, publish

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


def test_schemathesis_finds_no_server_error_and_no_reply_outside_the_schema(site, files, database_url):
    wheel = publish(Database(Settings(home=site.home, database_url=database_url)), files, "sm_90")
    http = site.serve("--no-worker", token=TOKEN, database_url=database_url, package_index=site.folder / "none")
    build = http.post("/v1/builds", json={"recipe": "tiny", "targets": ["sm_90"]}).json()["id"]
    # Once with made-up names, and once with names that exist, so that the replies that succeed are checked too.
    known = {"id": build, "sha256": wheel.sha256, "target": "sm_90", "project": "tiny", "filename": wheel.filename}
    for parameters, phases in (({}, "coverage,fuzzing"), (known, "fuzzing")):
        lines = ["[parameters]", *(f'"path.{name}" = "{value}"' for name, value in parameters.items())]
        (site.folder / "schemathesis.toml").write_text("\n".join(lines))
        options = ["--checks", CHECKS, "--seed", "1", "--max-examples", "15", "--phases", phases]
        command = [Path(sys.executable).with_name("schemathesis"), "run", f"{site.url}/openapi.json", *options]
        done = subprocess.run([*command, "-H", f"Authorization: Bearer {TOKEN}"], cwd=site.folder, timeout=900)
        assert done.returncode == 0
