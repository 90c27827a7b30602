"""A package index on loopback whose releases have dates, and the small packages to put on it."""

import hashlib
import io
import json
import tarfile
import threading
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opforge.library.pure import zipped_wheel


def wheel(name, version, files, requires=(), tag="py3-none-any"):
    """`files` may be the text of the package's one module."""
    stem = f"{name.replace('-', '_')}-{version}"
    files = {f"{name.replace('-', '_')}/__init__.py": files} if isinstance(files, str) else dict(files)
    fields = [
        "Metadata-Version: 2.1",
        f"Name: {name}",
        f"Version: {version}",
        *(f"Requires-Dist: {x}" for x in requires),
    ]
    files[f"{stem}.dist-info/METADATA"] = "\n".join([*fields, ""])
    files[f"{stem}.dist-info/WHEEL"] = f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n"
    tree = {path: text.encode() for path, text in files.items()}
    return f"{stem}-{tag}.whl", zipped_wheel(tree, f"{stem}.dist-info/RECORD")


def sdist(name, version, files, day):
    packed = io.BytesIO()
    files = {"PKG-INFO": f"Metadata-Version: 1.0\nName: {name}\nVersion: {version}\n"} | files
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for path, text in files.items():
            member = tarfile.TarInfo(f"{name}-{version}/{path}")
            member.size, member.mtime = len(text.encode()), datetime.fromisoformat(day).timestamp()
            archive.addfile(member, io.BytesIO(text.encode()))
    return f"{name}-{version}.tar.gz", packed.getvalue()


class DatedIndex:
    def __init__(self):
        self.pages, self.files, self.asked, self.is_away = {}, {}, [], False
        self.before_answering = lambda path: None
        index = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                index.asked.append(self.path)
                index.before_answering(self.path)
                kind, body = index.answer(self.path.strip("/").split("/")[-1], "/simple/" in self.path)
                self.send_response(503 if index.is_away else 200 if body else 404)
                self.send_header("Content-Type", kind)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body if self.command == "GET" else b"")

            do_HEAD = do_GET

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/simple"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def answer(self, name, is_a_page):
        if not is_a_page or name not in self.pages:
            return "application/octet-stream", self.files.get(name, b"")
        page = {"meta": {"api-version": "1.0"}, "name": name, "files": self.pages[name]}
        return "application/vnd.pypi.simple.v1+json", json.dumps(page).encode()

    def add(self, name, version, day, files="", requires=(), tag="py3-none-any"):
        """With no tag, an sdist."""
        filename, data = wheel(name, version, files, requires, tag) if tag else sdist(name, version, files, day)
        self.files[filename] = data
        listed = {"filename": filename, "url": f"/files/{filename}", "upload-time": f"{day}T00:00:00Z"}
        others = [each for each in self.pages.get(name, []) if each["filename"] != filename]
        self.pages[name] = [*others, listed | {"hashes": {"sha256": hashlib.sha256(data).hexdigest()}}]

    def was_asked_for(self, name):
        return any(f"/{name}/" in path for path in self.asked)

    def close(self):
        self._server.shutdown()
        self._server.server_close()
