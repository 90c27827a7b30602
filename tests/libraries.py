"""A small old library of our own, and a package index on loopback that serves it."""

import hashlib
import io
import subprocess
import tarfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from opforge.library.pure import zipped_wheel
from support import TORCH_PYTHON, dead_repository

IN_2019 = 1_560_000_000


def small_library(folder, only=""):
    return dead_repository(folder, only, "small-library")


def sdist_of(folder, top="Box_Lib-1.4.0", more=()):
    packed = io.BytesIO()

    def dated(member):
        member.mtime = IN_2019
        return member

    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        archive.add(folder, top, filter=dated)
        for member in more:
            archive.addfile(member, io.BytesIO(bytes(member.size)))
    return packed.getvalue()


def pure_wheel(name, version, code, requires=()):
    info = f"{name}-{version}.dist-info"
    lines = [
        "Metadata-Version: 2.1",
        f"Name: {name}",
        f"Version: {version}",
        *(f"Requires-Dist: {x}" for x in requires),
    ]
    files = {f"{name}/__init__.py": code, f"{info}/METADATA": "\n".join([*lines, ""])}
    files[f"{info}/WHEEL"] = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    return zipped_wheel({path: text.encode() for path, text in files.items()}, f"{info}/RECORD")


def committed(folder, tag=None):
    git = [
        "git",
        "-C",
        folder,
        "-c",
        "user.name=A",
        "-c",
        "user.email=a@example.org",
        "-c",
        "protocol.file.allow=always",
    ]
    for words in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "All", "--date=2019-06-08"], ["tag", tag]):
        if all(words):
            subprocess.run([*git, *words], check=True, capture_output=True)
    return subprocess.run([*git, "rev-parse", "HEAD"], capture_output=True, text=True).stdout.strip()


def users_python(folder):
    """An environment with pip, which sees the torch of the tests and nothing else of theirs."""
    subprocess.run([TORCH_PYTHON, "-m", "venv", "--without-pip", folder], check=True)
    theirs = next(TORCH_PYTHON.parents[1].glob("lib/python*/site-packages"))
    (next(folder.glob("lib/python*/site-packages")) / "torch.pth").write_text(f"{theirs}\n")
    (folder / "bin/pip").write_text(f'#!/bin/sh\nexec {folder}/bin/python -m pip "$@"\n')
    (folder / "bin/pip").chmod(0o755)
    return folder / "bin/python"


class PackageIndex:
    def __init__(self, folder):
        self.folder, self.asked = folder, (asked := [])

        class Handler(SimpleHTTPRequestHandler):
            def log_request(self, *_):
                asked.append((self.path, self.headers["Authorization"]))

        folder.mkdir(parents=True)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder))
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def add(self, name, filename, data, digest=None):
        (self.folder / name).mkdir(exist_ok=True)
        (self.folder / name / filename).write_bytes(data)
        digest = f"sha256={hashlib.sha256(data).hexdigest()}" if digest is None else digest
        with (self.folder / name / "index.html").open("a") as page:
            page.write(f'<a href="{filename}#{digest}">{filename}</a>\n')

    def close(self):
        self._server.shutdown()
        self._server.server_close()
