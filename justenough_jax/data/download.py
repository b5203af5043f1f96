"""The named data sets' files: found under `$JUSTENOUGH_DATA/NAME/`, or downloaded there."""

import hashlib
import os
import tempfile
import zipfile
from pathlib import Path
from typing import NamedTuple

from justenough_jax._support import files, terminal
from justenough_jax._support.errors import InputError


class RemoteFile(NamedTuple):
    """A file, its SHA-256, and where to get it. The addresses may serve a ZIP that holds it."""

    name: str
    sha256: str
    addresses: tuple[str, ...]
    zip_sha256: str | None = None


def _mnist(name: str, sha256: str) -> RemoteFile:
    mirrors = "storage.googleapis.com/cvdf-datasets", "ossci-datasets.s3.amazonaws.com"
    return RemoteFile(name, sha256, tuple(f"https://{mirror}/mnist/{name}" for mirror in mirrors))


def _adult(name: str, sha256: str) -> RemoteFile:
    address = "https://archive.ics.uci.edu/static/public/2/adult.zip"
    zip_sha256 = "7537312dd56c2b98035880805ce99e68183a30ee468aa5329d6df0fbb3cc21bb"
    return RemoteFile(name, sha256, (address,), zip_sha256)


FILES = {
    "adult": (
        _adult("adult.data", "5b00264637dbfec36bdeaab5676b0b309ff9eb788d63554ca0a249491c86603d"),
        _adult("adult.test", "a2a9044bc167a35b2361efbabec64e89d69ce82d9790d2980119aac5fd7e9c05"),
    ),
    "mnist": (
        _mnist(
            "train-images-idx3-ubyte.gz",
            "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
        ),
        _mnist(
            "train-labels-idx1-ubyte.gz",
            "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
        ),
        _mnist(
            "t10k-images-idx3-ubyte.gz",
            "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
        ),
        _mnist(
            "t10k-labels-idx1-ubyte.gz",
            "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
        ),
    ),
    "shakespeare": (
        RemoteFile(
            "input.txt",
            "86c4e6aa9db7c042ec79f339dcb96d42b0075e16b8fc2e86bf0ca57e2dc565ed",
            (
                "https://raw.githubusercontent.com/karpathy/char-rnn/master/data/tinyshakespeare/input.txt",
            ),
        ),
    ),
    "sms": (
        RemoteFile(
            "SMSSpamCollection",
            "7d039a24a6083ed9ef0f806ebad56bbb976e3aeb8de05669173bfdc4996c239d",
            ("https://archive.ics.uci.edu/static/public/228/sms+spam+collection.zip",),
            "1587ea43e58e82b14ff1f5425c88e17f8496bfcdb67a583dbff9eefaf9963ce3",
        ),
    ),
}


def folder(name: str) -> Path:
    """The folder that holds this set's files, every one present and checked against its hash."""
    place = _root() / name
    for source in FILES[name]:
        path = place / source.name
        if not path.exists():
            _download(source, path)
        if not path.is_file() or hashlib.sha256(path.read_bytes()).hexdigest() != source.sha256:
            problem = f"{path} is damaged or is not the published file: its SHA-256 differs."
            raise InputError(
                f"{problem} Move it away to have it downloaded. {_advice(source, path)}"
            )
    return place


def _root() -> Path:
    if chosen := os.environ.get("JUSTENOUGH_DATA"):
        return Path(chosen).expanduser()
    import pooch

    return Path(pooch.os_cache("justenough_jax")) / "data"


def _download(source: RemoteFile, path: Path) -> None:
    import pooch

    files.check_writable(path)
    pooch.get_logger().setLevel("WARNING")
    for address in source.addresses:
        terminal.note(f"Downloading {address}")
        with tempfile.TemporaryDirectory() as scratch:
            try:
                fetched = pooch.retrieve(address, source.zip_sha256 or source.sha256, path=scratch)
            except ValueError:
                reason = "what arrived is corrupt, for its SHA-256 differs"
            except OSError as error:
                status = getattr(getattr(error, "response", None), "status_code", None)
                reason = f"the server answered {status}" if status else "the connection failed"
            else:
                inside = zipfile.Path(fetched, source.name) if source.zip_sha256 else Path(fetched)
                files.write(path, inside.read_bytes())
                return
    raise InputError(f"Could not download {source.name}: {reason}. {_advice(source, path)}")


def _advice(source: RemoteFile, path: Path) -> str:
    unzip = ", unzip it," if source.zip_sha256 else ""
    return (
        f"To do it by hand, get {' or '.join(source.addresses)}{unzip} and put {source.name} in "
        f"{path.parent} (JUSTENOUGH_DATA chooses the folder above that one)."
    )
