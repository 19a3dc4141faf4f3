"""The check that stops every writer from replacing an input or another output."""

import os
from collections.abc import Iterable
from pathlib import Path

from spectf_jax.errors import InputError
from spectf_jax.files import parse_local_path

_STANDARD_INPUT = Path("/dev/stdin")


def list_input_paths(sources: Iterable[object]) -> list[Path]:
    """Returns the absolute paths of those `sources` that name an existing file or directory.

    `-` stands for the file, if any, that standard input is redirected from. A string inside a list
    is a statement, not a path.
    """
    names: list[str | os.PathLike[str]] = []
    for source in sources:
        if isinstance(source, list | tuple):
            names += [item for item in source if isinstance(item, os.PathLike)]
        elif isinstance(source, str | os.PathLike):
            names.append(source)
    paths = [_STANDARD_INPUT if name == "-" else Path(name).expanduser() for name in names]
    # Unlike `Path.is_file`, these do not raise for a string that is too long to be a path.
    return [path.absolute() for path in paths if os.path.isfile(path) or os.path.isdir(path)]  # noqa: PTH112, PTH113


def check_output_paths(
    output_paths: Iterable[str | os.PathLike[str]], input_sources: Iterable[object]
) -> None:
    """Raises `InputError` if an output is, contains or is inside an input or another output.

    Symbolic links are followed, including those inside an input directory.

    Args:
        output_paths: The files and directories to be written.
        input_sources: What the caller reads. Values that are not existing paths are ignored.
    """
    protected_paths = dict.fromkeys(_resolve_links(list_input_paths(input_sources)), "an input")
    for output_path in output_paths:
        path = _resolve_path(parse_local_path(output_path))
        for protected_path, role in protected_paths.items():
            if _is_same_path(path, protected_path):
                conflict = f"is also {role}"
            elif any(_is_same_path(parent, protected_path) for parent in path.parents):
                conflict = f"is inside {protected_path}, which is {role}"
            elif any(_is_same_path(parent, path) for parent in protected_path.parents):
                conflict = f"contains {protected_path}, which is {role}"
            else:
                continue
            raise InputError(f"The output {output_path} {conflict}. Choose another path.")
        protected_paths[path] = "another output"


def check_output_file(path: str | os.PathLike[str]) -> None:
    """Raises `InputError` if `path`, which is to be written as a file, is a directory."""
    if parse_local_path(path).is_dir():
        raise InputError(f"{path} is a directory. Give the name of a file.")


def check_output_directory(path: str | os.PathLike[str]) -> None:
    """Raises `InputError` unless `path` is an empty directory or does not exist."""
    directory = parse_local_path(path)
    if directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
        raise InputError(f"{path} exists and is not an empty directory. Choose a new name.")


def _resolve_links(paths: list[Path]) -> set[Path]:
    """Returns `paths` resolved, and the targets of the symbolic links under them, recursively."""
    resolved_paths: set[Path] = set()
    pending = list(paths)
    while pending:
        if (path := _resolve_path(pending.pop())) not in resolved_paths:
            resolved_paths.add(path)
            pending += [entry for entry in path.rglob("*") if entry.is_symlink()]
    return resolved_paths


def _resolve_path(path: Path) -> Path:
    """Returns `path` with links resolved. Unlike `Path.resolve`, it tolerates a link cycle."""
    return Path(os.path.realpath(path))


def _is_same_path(first: Path, second: Path) -> bool:
    """Returns whether two resolved paths name one file, also on case-insensitive file systems."""
    return first == second or (first.exists() and second.exists() and first.samefile(second))
