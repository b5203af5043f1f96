"""Pages for MkDocs: the README, the changelog, the reference, and linked source files."""

import importlib
import inspect
import re
from pathlib import Path
from typing import Any

CHECKOUT = Path(__file__).parents[1]
COPIED = {"README.md": "index.md", "CHANGELOG.md": "changelog.md"}
EXAMPLE = re.compile(r"^>>> .*(\n.+)*", re.M)
LINK = re.compile(r"(?<=\]\()(?!https?:)[^)#]+")


def public_modules() -> list[str]:
    """Those that the site's navigation lists."""
    return re.findall(r"reference/([\w.]+)\.md", (CHECKOUT / "mkdocs.yml").read_text())


def members(name: str) -> dict[str, Any]:
    """The functions and classes that a module exports, or else the public ones that it defines."""
    module = importlib.import_module(f"justenough_jax.{name}")
    assigned = re.findall(r"^(?:def |class )?(\w+)(?: = |[(:])", inspect.getsource(module), re.M)
    own = (x for x in assigned if x in vars(module))
    exported = {x: getattr(module, x) for x in getattr(module, "__all__", own) if x[0] != "_"}
    return {x: y for x, y in exported.items() if _is_defined_here(y)}


def on_config(config: Any) -> None:
    from markdown import Extension
    from markdown.preprocessors import Preprocessor

    class Examples(Preprocessor):
        """A docstring's examples are code, where Markdown would take >>> for a quotation."""

        def run(self, lines: list[str]) -> list[str]:
            text = "\n".join(lines)
            return (
                lines if "```" in text else EXAMPLE.sub(r"```pycon\n\g<0>\n```", text).split("\n")
            )

    class WithExamples(Extension):
        def extendMarkdown(self, md: Any) -> None:
            md.preprocessors.register(Examples(md), "examples", 100)

    config.markdown_extensions.append(WithExamples())


def on_files(files: Any, config: Any) -> None:
    from mkdocs.structure.files import File

    pages = {f"reference/{name}.md": _reference(name) for name in public_modules()}
    for source in [*(CHECKOUT / name for name in COPIED), *(CHECKOUT / "docs").glob("*.md")]:
        text = source.read_text(encoding="utf-8")
        for link in LINK.findall(text):
            if _address(target := (source.parent / link).resolve()).startswith("source/"):
                pages[_address(target)] = _listing(target)
        pages[_address(source)] = _relinked(text, source.parent)
    for address, text in pages.items():
        if written := files.get_file_from_path(address):
            written.content_string = text
        else:
            files.append(File.generated(config, address, content=text))


def _is_defined_here(member: Any) -> bool:
    is_code = inspect.isclass(member) or inspect.isfunction(inspect.unwrap(member))
    return is_code and member.__module__.startswith("justenough_jax.")


def _reference(name: str) -> str:
    summary = inspect.getdoc(importlib.import_module(f"justenough_jax.{name}"))
    entries = (
        f"::: {member.__module__}.{member.__qualname__}\n"
        f"    options: {{heading: {name}.{own}, toc_label: {own}}}"
        for own, member in members(name).items()
    )
    return "\n\n".join([f"# {name}", summary or "", *entries])


def _address(path: Path) -> str:
    """Where a file of the checkout is in the site."""
    if path.is_relative_to(CHECKOUT / "docs"):
        return path.relative_to(CHECKOUT / "docs").as_posix()
    name = path.relative_to(CHECKOUT).as_posix()
    return COPIED.get(name, f"source/{name}.md")


def _relinked(text: str, folder: Path) -> str:
    return LINK.sub(lambda link: _address((folder / link[0]).resolve()), text)


def _listing(path: Path) -> str:
    files = sorted(path.glob("*.py")) if path.is_dir() else [path]
    return "\n".join(
        f"# {file.relative_to(CHECKOUT).as_posix()}\n\n"
        f"````{file.suffix[1:] or 'text'}\n{file.read_text(encoding='utf-8')}````\n"
        for file in files
    )
