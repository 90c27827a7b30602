"""Real pip, uv, `opforge install` and Chromium against an export: behind a plain file server, and as a folder."""

import os
import shlex
import subprocess
import sys
import threading
import tomllib
from contextlib import closing
from datetime import date, timedelta
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from browsing import NamedHost, pasted, too_small_to_touch
from opforge.base.settings import Settings
from opforge.store import wheels
from opforge.store.database import Database
from opforge.store.files import LocalFiles
from support import TOKEN, Site, publish, report, zipped

UV = Path(sys.executable).with_name("uv")
SUB_PATH = "~ana/my paper (v2)/whl"
MARKUP = "<img src=x onerror=\"document.title='ran'\">"


class Host(SimpleHTTPRequestHandler):
    def do_GET(self):
        self.server.tokens.append(self.headers["Authorization"])
        if self.path.startswith("/moved/"):  # as GitHub Pages does for a site with its own domain
            self.send_response(301)
            self.send_header("Location", self.path.removeprefix("/moved"))
            return self.end_headers()
        return super().do_GET()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """Exported from a private server, which is then stopped."""
    with closing(Site(tmp_path_factory.mktemp("export"), token=TOKEN, private=True, CUDA_VISIBLE_DEVICES="")) as site:
        site.settings["PATH"] = f"{UV.parent}:{os.environ['PATH']}"
        database, files = Database(Settings(home=site.home)), LocalFiles(site.home)
        made = {name: publish(database, files, name) for name in ("cpu", "sm_80", "sm_86", "sm_89", "sm_90", "cuda")}
        database.write(wheels.add_parity, report(made["sm_86"], "sm_86"), by="a worker")
        database.write(wheels.yank, made["sm_80"].sha256, MARKUP)
        site.serve("--no-worker")
        site.out = site.folder / "www" / SUB_PATH
        assert "has 6 wheels of tiny" in site.run("export", site.out, "--package", "tiny", "--server", site.url).stdout
    database.write(wheels.withdraw, made["sm_89"].sha256, MARKUP)
    assert site.run("export", site.out, "--channel", " Candidate").stdout.startswith("Removed tiny-1.0+sm89-")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Host, directory=site.folder / "www")) as site.host:
        site.host.tokens = []
        threading.Thread(target=site.host.serve_forever, daemon=True).start()
        site.origin = f"http://127.0.0.1:{site.host.server_port}"
        site.address = {"web": f"{site.origin}/{SUB_PATH}/", "folder": f"{site.out.as_uri()}/index.html"}
        yield site
        site.host.shutdown()


@pytest.fixture(scope="module")
def browser(program):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


@pytest.fixture
def page(browser):
    with browser.new_context(permissions=["clipboard-read", "clipboard-write"]) as context:
        yield context.new_page()


def copied(page, button):
    button.click()
    expect(page.get_by_text("Copied").first).to_be_visible()
    return page.evaluate("navigator.clipboard.readText()")


def run(*command, cwd, status=0, **more):
    """With no configuration, and no index but what the command names."""
    variables = {name: value for name, value in os.environ.items() if not name.startswith(("PIP_", "UV_"))}
    variables |= {"PIP_CONFIG_FILE": os.devnull, "PIP_NO_CACHE_DIR": "1", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
    variables |= {"UV_CACHE_DIR": str(cwd / "uv-cache"), "UV_PYTHON": sys.executable, "VIRTUAL_ENV": ""}
    done = subprocess.run(
        command, cwd=cwd, env=variables | more, capture_output=True, text=True, stdin=subprocess.DEVNULL
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def installed(folder):
    return [path.name.removesuffix(".dist-info") for path in folder.glob("tiny-*")]


@pytest.fixture
def named(exported):
    with closing(NamedHost(exported.host.server_port)) as host:
        yield host


@pytest.mark.parametrize("where", ["web", "folder", "plain HTTP by name"])
def test_what_the_page_gives_to_copy_works_in_pip_and_uv(exported, browser, named, where, tmp_path):
    by_name = where not in exported.address
    with named.browse(browser) if by_name else browser.new_context() as context:
        page = context.new_page()
        page.goto(f"{named.ORIGIN}/{SUB_PATH}/" if by_name else exported.address[where])
        assert page.evaluate("isSecureContext") != by_name
        pip = pasted(page, page.get_by_role("button", name="Copy pip command for 1.0+sm86"))
        requirement, project = (pasted(page, page.locator("details[open] button").nth(index)) for index in (0, 1))
        page.get_by_role("link", name="1.0+sm86").click()
        page.wait_for_load_state()  # a click waits for the next page's text, and not for its script
        assert page.locator(".command code").first.text_content() == pasted(page, page.locator("button").first) == pip
    assert ("--trusted-host" in pip) == by_name
    there = partial(run, cwd=tmp_path, **named.variables if by_name else {})
    (tmp_path / "requirements.txt").write_text(requirement)
    for name, program in {"pip": f"{sys.executable} -m pip", "uv": f"{UV} pip"}.items():
        there("sh", "-c", f"{pip.replace('pip', program, 1)} --target {name}")
        assert installed(tmp_path / name) == ["tiny-1.0+sm86"]
        arguments = f"install --no-deps --no-index -r requirements.txt --target {name}-r"
        there(*shlex.split(f"{program} {arguments}"))
        assert installed(tmp_path / f"{name}-r") == ["tiny-1.0+cuda"]

    # uv takes torch from its default index, which here has an empty one, and a stranger's later `tiny`.
    for name, version in (("torch", "2.11.0"), ("tiny", "9.0")):
        (folder := tmp_path / "public" / name).mkdir(parents=True)
        info, filename = f"{name}-{version}.dist-info", f"{name}-{version}-py3-none-any.whl"
        files = {"METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n", "RECORD": ""}
        files["WHEEL"] = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        (folder / filename).write_bytes(zipped({f"{info}/{file}": text for file, text in files.items()}))
        (folder / "index.html").write_text(f'<a href="{filename}">{filename}</a>')
    own = '[project]\nname = "paper"\nversion = "1"\nrequires-python = ">=3.11"'
    (tmp_path / "pyproject.toml").write_text(project.replace("[project]", own))
    there(UV, "sync", "--default-index", (tmp_path / "public").as_uri())
    assert installed(next(tmp_path.glob(".venv/lib/*/site-packages"))) == ["tiny-1.0+cuda"]
    locked = {each["name"]: each["version"] for each in tomllib.loads((tmp_path / "uv.lock").read_text())["package"]}
    assert locked == {"paper": "1", "tiny": "1.0+cuda", "torch": "2.11.0"}


def test_the_line_that_install_prints_works_over_plain_http_by_name(exported, named, tmp_path, torch_python):
    options = ["--server", f"{named.ORIGIN}/{SUB_PATH}", "--python", torch_python, "--dry-run"]
    said = exported.run("install", "tiny", *options, HTTP_PROXY=named.variables["http_proxy"]).stdout
    line = said.partition("By hand, that is: ")[2].strip()
    run("sh", "-c", f"{line} --target here", cwd=tmp_path, **named.variables)
    assert installed(tmp_path / "here") == ["tiny-1.0+cpu"]


def test_uv_can_exclude_newer_wheels(exported, tmp_path):
    command = [UV, "pip", "install", "--no-deps", "--target", "here", "tiny", "--index-url"]
    command += [f"{exported.address['web']}simple/verified/cpu/", "--exclude-newer"]
    run(*command, str(date.today() - timedelta(2)), cwd=tmp_path, status=1)
    run(*command, str(date.today() + timedelta(2)), cwd=tmp_path)
    assert installed(tmp_path / "here") == ["tiny-1.0+cpu"]


def test_no_installer_takes_an_older_wheel_for_the_damaged_newest(site, files, tmp_path, torch_python):
    database = Database(Settings(home=site.home))
    _, newest = publish(database, files, "cpu", summary="with a bug"), publish(database, files, "cpu")
    files.path(newest.sha256).write_bytes(b"rot")
    site.run("export", "out", "--package", "tiny", status=1)
    said = site.run(
        "install", "tiny", "--server", "./out", "-t", "cpu", "--python", torch_python, "--dry-run", status=1
    )
    assert f"{newest.filename} fits, but its file was damaged" in said.stderr
    options = [
        "install",
        "--no-deps",
        "--target",
        "here",
        "--index-url",
        f"{tmp_path.as_uri()}/out/simple/verified/cpu/",
    ]
    for installer in ([sys.executable, "-m", "pip"], [UV, "pip"]):
        run(*installer, *options, "tiny", cwd=tmp_path, status=1)
    assert "1.0+cpu.2 is newer" in run(sys.executable, "-m", "pip", *options, "tiny==1.0+cpu", cwd=tmp_path)


def test_the_table_offers_the_verified_wheel_beside_a_newer_candidate(site, files, page):
    database = Database(Settings(home=site.home))
    made = [publish(database, files, "sm_86", summary=f"try {number}") for number in range(4)]
    for wheel in made[:2]:
        database.write(wheels.add_parity, report(wheel, "sm_86"), by="a worker")
    site.run("export", "out", "--package", "tiny")
    page.goto((site.folder / "out/index.html").as_uri())
    table = page.locator("table").first
    expect(table.locator(".version")).to_have_text(["1.0+sm86.4", "1.0+sm86.2"])
    assert copied(page, table.get_by_role("button").last).endswith("/simple/verified/sm_86/ tiny==1.0+sm86.2")


def test_install_chooses_from_an_export_as_from_a_server(exported, page, tmp_path, torch_python):
    subprocess.run([torch_python, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    packages = next(tmp_path.glob("env/lib/*/site-packages"))
    for path in next(torch_python.parents[1].glob("lib/*/site-packages")).iterdir():
        if not path.name.startswith("pip"):
            (packages / path.name).symlink_to(path)
    page.goto(exported.address["web"].replace("/~ana", "/moved/~ana"))
    command = shlex.split(copied(page, page.locator(".command button").first))
    assert command[:4] == ["opforge", "install", "tiny", "--server"]

    moved = command[4].replace("/~ana", "/moved/~ana") + "/index.html#tiny"
    said = exported.run(*command[1:4], moved, "--python", tmp_path / "env", "--target", "8.9").stdout
    assert installed(packages) == ["tiny-1.0+sm86"]
    assert f"not 1.0+sm89: withdrawn: {MARKUP}" in said
    assert f"not 1.0+sm80: yanked: {MARKUP}" in said
    assert set(exported.host.tokens) == {None}  # though OPFORGE_TOKEN is set
    said = exported.run(*command[1:4], exported.out, "--python", tmp_path / "env").stdout
    assert installed(packages) == ["tiny-1.0+cpu"]
    assert f"{exported.out.as_uri()}/simple/verified/cpu/" in said
    assert "Name one of its packages: tiny." in exported.run("install", *command[3:], status=2).stderr
    assert "Nor is it an export's" in exported.run("install", "--server", exported.origin, status=2, token=None).stderr


def test_the_pages_fit_a_phone_load_nothing_else_and_show_text_as_text(exported, page):
    answers = []
    page.on("response", lambda response: answers.append((response.url, response.status)))
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(exported.address["web"])
    assert page.locator("table").first.locator("tbody th").all_inner_texts() == ["cpu", "sm_86", "sm_90", "cuda"]
    page.get_by_text("Withdrawn (1)").click()
    expect(page.get_by_role("listitem")).to_have_text(f"1.0+sm89: {MARKUP}")
    page.get_by_text("Earlier or yanked (1)").click()
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert too_small_to_touch(page) == []
    page.get_by_role("link", name="1.0+sm80").click()
    page.wait_for_load_state()
    expect(page.get_by_text(f"Yanked: {MARKUP}")).to_be_visible()
    expect(page.get_by_role("heading", name="Parity on the CPU")).to_contain_text("passed")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert too_small_to_touch(page) == []
    assert "THIS-SITE" not in page.locator("main").inner_text()
    with page.expect_download() as download:
        page.get_by_role("link", name=".whl").click()
    assert download.value.suggested_filename == "tiny-1.0+sm80-cp310-abi3-manylinux_2_28_x86_64.whl"
    assert len(answers) > 5
    assert [(url, code) for url, code in answers if code not in (200, 304) or not url.startswith(exported.origin)] == []
