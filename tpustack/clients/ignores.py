"""Which files of a script directory belong to the job."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pathspec import GitIgnoreSpec

from tpustack.clients.files import read_file
from tpustack.spec.errors import InputError


@dataclass(frozen=True)
class _Rules:
    base: str
    """The directory that the patterns are relative to, with its trailing slash."""
    patterns: GitIgnoreSpec


def included_paths(root: Path) -> Iterator[os.DirEntry[str]]:
    """Every file, link and directory that no ignore file leaves out, in an order that never varies."""
    root = root.resolve()
    yield from _walk(root, [*_inherited_rules(root), *_rules_in(root / ".dockerignore", root, anchored=True)], [])


def _walk(directory: Path, rules: list[_Rules], overrides: list[_Rules]) -> Iterator[os.DirEntry[str]]:
    rules = rules + _rules_in(directory / ".gitignore", directory)
    overrides = overrides + _rules_in(directory / ".tpustackignore", directory)
    with os.scandir(directory) as entries:
        ordered = sorted(entries, key=lambda entry: entry.name)
    for entry in ordered:
        is_dir = entry.is_dir(follow_symlinks=False)
        if entry.name == ".git" or _is_ignored(entry.path + "/" * is_dir, rules + overrides):
            continue
        if is_dir or entry.is_symlink() or entry.is_file():
            yield entry
        if is_dir:
            yield from _walk(Path(entry.path), rules, overrides)


def _is_ignored(path: str, rules: list[_Rules]) -> bool:
    """The last file with an opinion decides."""
    for rule in reversed(rules):
        verdict = rule.patterns.check_file(path.removeprefix(rule.base)).include
        if verdict is not None:
            return verdict
    return False


def _inherited_rules(root: Path) -> list[_Rules]:
    """Those of the Git repository around `root`, unless they leave out the very directory that the user chose."""
    lineage = [root, *root.parents]
    top = next((index for index, directory in enumerate(lineage) if (directory / ".git").exists()), None)
    if top is None:
        return []
    rules = _rules_in(lineage[top] / ".git" / "info" / "exclude", lineage[top])
    for parent in reversed(lineage[1 : top + 1]):
        rules += _rules_in(parent / ".gitignore", parent)
    return [] if top and _is_ignored(f"{root}/", rules) else rules


def _rules_in(file: Path, base: Path, anchored: bool = False) -> list[_Rules]:
    if not file.is_file():
        return []
    lines = read_file(file).decode("utf-8-sig", errors="replace").splitlines()
    try:
        patterns = GitIgnoreSpec.from_lines(map(_from_the_root, lines) if anchored else lines)
    except ValueError as error:
        raise InputError(f"{file}: {error}") from None
    return [_Rules(f"{base}/".replace("//", "/"), patterns)]


def _from_the_root(line: str) -> str:
    """Docker matches a pattern only from the root, where Git matches it at any depth."""
    line = line.strip()
    if not line or line.startswith("#"):
        return line
    negation = "!" if line.startswith("!") else ""
    return f"{negation}/{line.removeprefix('!').removeprefix('./').lstrip('/')}"
