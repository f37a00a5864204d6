"""Downloads, from a server on loopback."""

import hashlib
import io
import tarfile
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from oodcast.datasets import load
from oodcast.datasets.catalog import CATALOG
from oodcast.datasets.download import Download
from oodcast.harness.cli import main


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        start = int(self.headers["Range"][6:-1]) if server.resumes else 0
        server.starts.append(start)
        self.send_response(206 if server.resumes else 200)
        self.send_header("Content-Length", str(len(server.content) - start))
        self.end_headers()
        self.wfile.write(server.content[start : server.cuts.pop() if server.cuts else None])

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as made:
        made.starts, made.cuts, made.resumes = [], [], True

        def offer(name, content, folder=""):
            made.content = content
            return Download(f"http://127.0.0.1:{made.server_port}/{name}", hashlib.md5(content).hexdigest(), folder)

        made.offer = offer
        threading.Thread(target=made.serve_forever, args=(0.01,), daemon=True).start()
        yield made
        made.shutdown()


def tar_of(name):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo(name))
    return buffer.getvalue()


@pytest.mark.parametrize("resumes", [True, False])
def test_a_broken_download_goes_on_where_it_stopped(server, tmp_path, resumes):
    download, server.cuts, server.resumes = server.offer("data.bin", bytes(range(250)) * 4), [300], resumes
    with pytest.raises(OSError, match="go on from 300 bytes"):
        download.fetch(tmp_path)
    assert not (tmp_path / "data.bin").exists()
    download.fetch(tmp_path)
    assert ((tmp_path / "data.bin").read_bytes(), server.starts) == (server.content, [0, 300 * resumes])


def test_a_wrong_checksum_leaves_nothing(server, tmp_path):
    with pytest.raises(OSError, match="checksum"):
        replace(server.offer("data.bin", b"x"), md5="0" * 32).fetch(tmp_path)
    assert not [file for file in tmp_path.iterdir() if file.stat().st_size]


def test_many_jobs_at_once_download_and_unpack_once(server, tmp_path):
    download = server.offer("set.tar.gz", tar_of("set/file"))
    list(ThreadPoolExecutor(8).map(download.fetch, [tmp_path] * 8))
    assert ((tmp_path / "set" / "file").exists(), server.starts) == (True, [0])


def test_an_archive_cannot_write_outside_its_folder(server, tmp_path):
    with pytest.raises(tarfile.FilterError):
        server.offer("set.tar.gz", tar_of("../../escaped")).fetch(tmp_path / "root")
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("../../escaped", "x")
    server.offer("set.zip", buffer.getvalue()).fetch(tmp_path / "root")
    assert not (tmp_path / "escaped").exists()


def test_prepare_makes_a_set_readable(server, tmp_path, monkeypatch):
    download = server.offer("semeion.data", (b"1 " * 256 + b"0 0 1 " + b"0 " * 7 + b"\n") * 2, "semeion")
    monkeypatch.setitem(CATALOG, "semeion", replace(CATALOG["semeion"], downloads=(download,)))
    assert [main(["data", "prepare", "semeion", "--root", str(tmp_path)]) for _ in range(2)] == [0, 0]
    assert (load("semeion:test", tmp_path)[0].labels.tolist(), server.starts) == ([2, 2], [0])
