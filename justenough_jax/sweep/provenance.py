"""What made a result: the code, the versions and the device."""

import ast
import hashlib
import platform
import subprocess
from functools import cache
from importlib.metadata import version
from pathlib import Path

from justenough_jax import __version__, devices


def versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("jax", "jaxlib", "optax", "numpy")}
    return {"justenough_jax": __version__, "Python": platform.python_version(), **libraries}


def device_kind() -> str:
    return devices.current().device_kind


def source_hash(script: Path) -> str:
    """Of the script, and of each module beside it that it imports, however indirectly."""
    reached, waiting = {script}, [script]
    while waiting:
        for each in _imported(waiting.pop(), script.parent) - reached:
            reached.add(each)
            waiting.append(each)
    return _hash(sorted(reached))


@cache
def library_hash() -> str:
    """Of this package's own source, which can change in a checkout while its version does not."""
    return _hash(sorted(Path(__file__).parents[1].rglob("*.py")))


def git_commit(folder: Path) -> str | None:
    """The commit that is checked out there, if there is one."""
    try:
        command = ["git", "rev-parse", "--verify", "HEAD"]
        return subprocess.run(
            command, cwd=folder, capture_output=True, text=True, check=True
        ).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return None


def _imported(file: Path, folder: Path) -> set[Path]:
    names: set[str] = set()
    for node in ast.walk(ast.parse(file.read_bytes(), file)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            module = getattr(node, "module", None)
            names |= {(module or alias.name).partition(".")[0] for alias in node.names}
    modules = {folder / f"{name}.py" for name in names}
    packages = {each for name in names for each in (folder / name).rglob("*.py")}
    return {each for each in modules | packages if each.is_file()}


def _hash(paths: list[Path]) -> str:
    return hashlib.sha256(b"\0".join(path.read_bytes() for path in paths)).hexdigest()[:16]
