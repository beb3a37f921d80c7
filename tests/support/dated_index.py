"""A package index on loopback from which uv can install, and small projects that use it."""

import hashlib
import io
import json
import os
import subprocess
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

BACKEND = """
import shutil, {tool}
open({ran!r}, "a").close()
def build_wheel(folder, config_settings=None, metadata_directory=None):
    shutil.copy({wheel!r}, folder)
    return {wheel!r}
"""


def wheel_of(name, version, requires=(), files=None, tag="py3-none-any"):
    """Return a wheel's file name and content. By default it has an empty module of its name."""
    stem = f"{name.replace('-', '_')}-{version}"
    members = {f"{name.replace('-', '_')}/__init__.py": ""} if files is None else dict(files)
    members[f"{stem}.dist-info/METADATA"] = _metadata(name, version, requires)
    members[f"{stem}.dist-info/WHEEL"] = f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n"
    record = f"{stem}.dist-info/RECORD"
    members[record] = "".join(f"{member},,\n" for member in (*members, record))
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for member, text in members.items():
            archive.writestr(member, text)
    return f"{stem}-{tag}.whl", content.getvalue()


def source_files(name, version, ran, requires=(), tool="os", build_requires=(), files=None):
    """Return the files of a package whose build imports `tool`, and creates the file `ran`."""
    wheel, content = wheel_of(name, version, requires, files)
    backend = 'build-backend = "backend"\nbackend-path = ["."]'
    build_system = f"[build-system]\nrequires = {list(build_requires)}\n{backend}"
    return {
        "PKG-INFO": _metadata(name, version, requires).encode(),
        "pyproject.toml": build_system.encode(),
        "backend.py": BACKEND.format(ran=str(ran), wheel=wheel, tool=tool).encode(),
        wheel: content,
    }


def _metadata(name, version, requires):
    lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    return "\n".join([*lines, *(f"Requires-Dist: {each}" for each in requires), ""])


class DatedIndex(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.root = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.root}/simple"
        self.files, self.listings, self.asked = {}, {}, []
        self.gives_dates = True
        self.page_folder = None
        """Where a page of links to all its files lies, as on PyTorch's server."""
        self.on_request = lambda path: None

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def handle_error(self, *arguments):
        """uv closes a connection as soon as it has what it needs."""

    def wheel(self, name, version, day, *requires, files=None, tag="py3-none-any", python=None):
        self._add(name, day, *wheel_of(name, version, requires, files, tag))
        self.listings[name][-1]["requires-python"] = python

    def source(self, name, version, day, *requires, ran, **build):
        stem, content = f"{name.replace('-', '_')}-{version}", io.BytesIO()
        with tarfile.open(fileobj=content, mode="w:gz") as archive:
            for file, data in source_files(name, version, ran, requires, **build).items():
                member = tarfile.TarInfo(f"{stem}/{file}")
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))
        self._add(name, day, f"{stem}.tar.gz", content.getvalue())

    def _add(self, name, day, file, content):
        self.files[file] = content
        self.listings.setdefault(name, []).append(
            {
                "filename": file,
                "url": f"{self.root}/files/{file}",
                "hashes": {"sha256": hashlib.sha256(content).hexdigest()},
                "upload-time": f"{day}T12:00:00Z",
            }
        )


class _Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.asked.append(self.path)
        self.server.on_request(self.path)
        folder, _, name = unquote(self.path).strip("/").rpartition("/")
        body, kind = self.server.files.get(name), "application/octet-stream"
        if name.endswith(".html"):
            body = "".join(f'<a href="/files/{file}">{file}</a>' for file in self.server.files)
            body, kind = body.encode() if folder == self.server.page_folder else None, "text/html"
        if folder == "simple" and name in self.server.listings:
            files = self.server.listings[name]
            if not self.server.gives_dates:
                files = [{k: v for k, v in file.items() if k != "upload-time"} for file in files]
            body = json.dumps({"meta": {"api-version": "1.1"}, "files": files}).encode()
            kind = "application/vnd.pypi.simple.v1+json"
        self.send_response(200 if body else 404)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", len(body or b""))
        self.end_headers()
        return body or b""

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *arguments):
        """Requests would mix with the output under test."""


def commit(folder, day, files):
    """Write files into a folder, and commit them on a day."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    git = ("git", "-C", str(folder), "-c", "user.name=test", "-c", "user.email=test@example.org")
    variables = {**os.environ, "GIT_COMMITTER_DATE": f"{day}T12:00:00Z"}
    for words in (("init", "-q"), ("add", "-A"), ("commit", "-qm", "Change", "--no-gpg-sign")):
        subprocess.run([*git, *words], check=True, env=variables)
    return folder
