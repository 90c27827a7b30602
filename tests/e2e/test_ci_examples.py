import subprocess
from xml.etree import ElementTree

from opforge.settings import Settings
from opforge.store.database import Database
from support import ROOT, TOKEN, publish, sha256, tiny_copy


def test_the_github_workflow_passes_actionlint(program):
    assert subprocess.run([program("actionlint"), ROOT / "examples/ci/github-actions.yml"]).returncode == 0


def test_the_curl_script_downloads_wheels_and_reports_refusals(site, files, program):
    program("jq"), program("curl")
    wheel = publish(Database(Settings(home=site.home)), files, "sm_86")
    site.serve("--no-worker", token=TOKEN)
    site.command = [ROOT / "examples/ci/build.sh"]
    site.settings |= {"server": site.url, "token": TOKEN}
    for _ in range(2):
        site.run("run-1", "tiny", "8.6")
    assert sha256(site.folder / "dist" / wheel.filename) == wheel.sha256
    assert len(site.http.get("/v1/builds").json()["items"]) == 1
    assert "Unknown target" in site.run("run-2", "tiny", "3.5", status=1).stderr


def test_a_folder_is_drafted_uploaded_built_and_reported(docker_site, tmp_path):
    site = docker_site
    folder = tiny_copy(tmp_path / "my op", {"twice.cu": ("namespace {", "namespace { oops")})
    (folder / "opforge.toml").unlink()
    (folder / "tiny").rename(folder / "mine")
    (folder / "mine/__init__.py").write_text((folder / "mine/__init__.py").read_text().replace("_cpu", "_stable"))
    test = folder / "parity/test_twice.py"
    test.write_text(test.read_text().replace("import tiny", "import mine as tiny"))
    site.run("init", folder)
    site.serve(token=TOKEN)
    arguments = ["build", folder, "--server", site.url, "--target", "sm_52", "cpu", "--junit", "junit.xml"]
    assert "needs a token" in site.run(*arguments, status=2).stderr
    done = site.run(*arguments, token=TOKEN, status=1)
    assert done.stdout == "dist/mine-0.1.0+cpu-cp310-abi3-manylinux_2_28_x86_64.whl\n"
    [failure] = ElementTree.parse(site.folder / "junit.xml").findall(".//testcase[@name='sm_52']/failure")
    assert "twice.cu(10): error" in failure.text
