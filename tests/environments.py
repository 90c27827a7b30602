"""A project, a user's Python and a package index on loopback, for `opforge revive --env` and `-- COMMAND`."""

import json
import subprocess
import tomllib

from libraries import users_python

OLD = "torch==1.4.0\n"


def equipped(site, index):
    site.index, site.root, site.python = index, site.folder / "project", users_python(site.folder / "user")
    site.settings |= {"PIP_INDEX_URL": index.url, "UV_CACHE_DIR": site.folder / "uv", "UV_HTTP_RETRIES": 0}
    site.settings |= {"UV_PYTHON_DOWNLOADS": "never", "PIP_FIND_LINKS": ""}
    site.words = lambda *more: ["revive", site.root, "-t", "cpu", "--python", site.python, *more]
    site.revive = lambda *more, **how: run(site, *site.words(*more), **how)
    site.report = lambda *more, **how: json.loads(site.revive("--json", *more, **how).stdout)
    site.lock = lambda: tomllib.loads((site.root / "opforge-lock.toml").read_text())
    site.versions = lambda: {name: each["version"] for name, each in site.lock().get("packages", {}).items()}
    site.says = lambda code: subprocess.run(
        [site.root / ".opforge/env/bin/python", "-c", code], capture_output=True, text=True, cwd=site.folder
    ).stdout.strip()
    return site


def run(site, *words, status=0):
    """A traceback may be the command's, but none is opforge's."""
    done = subprocess.run(
        [*site.command, *map(str, words)], env=site.env(), cwd=site.folder, capture_output=True, text=True
    )
    assert (done.returncode, "opforge/cli/" in done.stderr) == (status, False), done.stdout + done.stderr
    return done


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def add_versions(index, name, *days, requires=()):
    for number, day in enumerate(days, 1):
        index.add(name, f"{number}.0", day, f"VERSION = {number}\n", requires)
