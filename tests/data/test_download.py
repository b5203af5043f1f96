import hashlib
import io
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from justenough_jax import InputError
from justenough_jax.data import download, examples

CONTENT = b"ham\thello\n"


def zipped():
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("toy.txt", CONTENT)
    return buffer.getvalue()


SERVED = {"/good": CONTENT, "/corrupt": CONTENT[:-2], "/zip": zipped()}


@pytest.fixture
def offer(tmp_path, monkeypatch):
    """Serves files on loopback, and offers some of them as the named set "toy"."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_response(200 if self.path in SERVED else 404)
            self.end_headers()
            self.wfile.write(SERVED.get(self.path, b""))

        def log_message(self, *_):
            pass

    def offer(*paths):
        addresses = tuple(f"http://127.0.0.1:{server.server_port}{path}" for path in paths)
        zip_hash = hashlib.sha256(SERVED["/zip"]).hexdigest() if "/zip" in paths else None
        source = download.RemoteFile(
            "toy.txt", hashlib.sha256(CONTENT).hexdigest(), addresses, zip_hash
        )
        monkeypatch.setitem(download.FILES, "toy", (source,))
        return requests

    monkeypatch.setenv("JUSTENOUGH_DATA", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield offer
        server.shutdown()


@pytest.mark.parametrize("paths", [["/good"], ["/zip"], ["/gone", "/corrupt", "/good"]])
def test_a_file_is_downloaded_once(offer, paths):
    requests = offer(*paths)
    for _ in range(2):
        assert (download.folder("toy") / "toy.txt").read_bytes() == CONTENT
    assert requests == paths


@pytest.mark.parametrize(("path", "reason"), [("/gone", "404"), ("/corrupt", "corrupt")])
def test_a_failure_says_which_file_where_from_and_where_to(offer, tmp_path, path, reason):
    offer(path)
    with pytest.raises(InputError, match=rf"toy.txt: .*{reason}.*http.*{path} .*{tmp_path}/toy"):
        download.folder("toy")
    assert not list(tmp_path.rglob("*.*"))


def test_a_damaged_file_is_named_and_left_alone(offer, tmp_path):
    requests = offer("/good")
    (tmp_path / "toy").mkdir()
    (tmp_path / "toy/toy.txt").write_text("mine")
    with pytest.raises(InputError, match="damaged"):
        download.folder("toy")
    assert (tmp_path / "toy/toy.txt").read_text() == "mine"
    assert not requests


def test_the_real_sets(real_data):
    real_data("mnist")
    data = examples.handwriting(full=True, seed=0)
    assert (data.train.x.shape, data.test.x.shape) == ((60_000, 784), (10_000, 784))
    assert data.test.labels[:5].tolist() == [7, 2, 1, 0, 4]
