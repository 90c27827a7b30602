"""A home that exports into a folder, and ways to look at that folder."""

import json
import re
from pathlib import Path
from urllib.parse import unquote, urljoin, urlsplit

from typer.testing import CliRunner

from opforge.base.progress import Progress
from opforge.base.settings import Settings
from opforge.catalog.sources import read_folder
from opforge.cli.app import app
from opforge.export import manifest, run, sources
from opforge.export.choice import Asked
from opforge.pipeline.plan import make_plan
from opforge.store import wheels
from opforge.store.database import Database
from opforge.store.files import LocalFiles
from support import CATALOG, SITE, new_wheel, publish, report, sha256, tiny_copy, written

PATIENT = "the scan of a patient"


class Lab:
    """A home, which exports into `out`."""

    def __init__(self, home, out):
        self.settings, self.out = Settings(home=home), out
        self.database, self.files = Database(self.settings), LocalFiles(home)

    def build(self, target, **recipe):
        return publish(self.database, self.files, target, **recipe)

    def build_recorded(self, target, name="tiny"):
        """A wheel whose suite has a recording, where `opforge record` puts one."""
        folder = tiny_copy(self.settings.home.with_name(f"{name} {target}"), name=name)
        written(folder / "parity/recorded", {"recording.json": "{}", "calls/twice-1.zip": PATIENT})
        plan = make_plan(CATALOG, read_folder(folder), CATALOG.targets[target])
        new = new_wheel(self.files, plan, self.database.read(wheels.next_revision, plan.series))
        return self.database.write(wheels.publish, new, [report(new)], "the tests")

    def verify(self, wheel, card):
        self.database.write(wheels.add_parity, report(wheel, card), by="a worker")

    def withdraw(self, wheel, reason="wrong on an A10"):
        self.database.write(wheels.withdraw, wheel.sha256, reason)

    def reinstate(self, wheel):
        self.database.write(wheels.reinstate, wheel.sha256, "the card was at fault", "an admin")

    def command(self, *options, status=0):
        """Return what `opforge export` says, on one line."""
        variables = {"OPFORGE_HOME": str(self.settings.home), "OPFORGE_CATALOG": str(SITE)}
        done = CliRunner().invoke(app, ["export", str(self.out), *options], env=variables, catch_exceptions=False)
        assert done.exit_code == status, done.output
        assert_whole(self.out)
        return " ".join(done.output.split())

    def export(self, source=None, out=None, **options):
        source, out = source or sources.FromHome(self.settings), out or self.out
        changes = run.export(
            source, out, CATALOG.targets, Progress(self.settings), Asked(**{"packages": ["tiny"]} | options)
        )
        assert_whole(out)
        return changes


class Killed(BaseException):
    pass


def opened(folder):
    return sources.connect(Settings(server=str(folder)))


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def listed(folder, channel, target, package="tiny"):
    page = folder / f"simple/{channel}/{target}/{package}/index.html"
    return re.findall(r">\w+-([^-]+)-[^<]+\.whl<", page.read_text()) if page.exists() else []


def mentions(folder, text):
    """The wheels of these tests are not compressed, so this looks into them too."""
    return any(text.encode() in data for data in contents(folder).values())


def as_first_written(folder, **changes):
    """Leave the manifest with the keys that opforge 0.1 wrote."""
    fields = json.loads((folder / manifest.NAME).read_text())
    kept = {key: fields[key] for key in ("format", "channel", "packages", "wheels", "files")}
    kept["wheels"] = [
        {k: v for k, v in each.items() if k not in ("withdrawn_at", "private")} for each in kept["wheels"]
    ]
    (folder / manifest.NAME).write_text(json.dumps(kept | changes))


def versions(found):
    return sorted(wheel.info.version for wheel in found)


def assert_whole(folder):
    """Every link of every page leads to a file, with the hashes that it names; and `install` can get what is listed."""
    for page in folder.rglob("*.html"):
        text = page.read_text()
        assert text.rstrip().endswith("</html>")
        for href, rest in re.findall(r'(?:href|src)="([^"#][^"]*)"([^>]*)', text):
            url = urlsplit(urljoin(page.as_uri(), href))
            path = Path(unquote(url.path), "index.html" if href.endswith("/") else "")
            assert url.scheme == "file" and path.is_relative_to(folder) and path.is_file(), (page, href)
            if url.fragment:
                assert url.fragment == f"sha256={sha256(path)}"
                assert f'data-core-metadata="sha256={sha256(f"{path}.metadata")}"' in rest
    if (folder / manifest.NAME).exists():
        for wheel in (source := opened(folder)).wheels():
            assert wheel.withdrawn or source.detail(wheel).sha256 == wheel.sha256
            assert wheel.withdrawn or wheel.damaged or source.download(wheel)
