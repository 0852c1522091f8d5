"""The definitions of this package that a step can reach, and the libraries that they call.

It reads syntax trees, so comments, docstrings, layout and unused neighbours in a file do not count.
"""

import ast
import hashlib
import sys
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

NAME = "cytovi_workflow"
ON_IMPORT = "<on import>"
"""Stands for a module's statements that define no name, such as a library's settings."""


def _is_idle(node: Any) -> bool:
    """A docstring, or imports for the type checker."""
    if isinstance(node, ast.If):
        return getattr(node.test, "id", "") == "TYPE_CHECKING"
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _imported(node: ast.Import | ast.ImportFrom) -> Iterator[tuple[str, str]]:
    """Each name that it binds, and the dotted path that the name stands for."""
    for alias in node.names:
        if isinstance(node, ast.ImportFrom):
            yield alias.asname or alias.name, f"{node.module}.{alias.name}"
        else:
            top = alias.name.partition(".")[0]
            yield (alias.asname, alias.name) if alias.asname else (top, top)


def _defined(node: ast.stmt) -> list[str]:
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return [node.name]
    targets = node.targets if isinstance(node, ast.Assign) else [getattr(node, "target", None)]
    names = [target.id for target in targets if isinstance(target, ast.Name)]
    is_plain = isinstance(node, ast.Assign | ast.AnnAssign) and len(names) == len(targets)
    return names if is_plain else [ON_IMPORT]


def _read(node: Any, words: list[str], uses: set[str], imports: dict[str, str]) -> None:
    """Gather a tree's content, the names that it uses, and what it imports."""
    if isinstance(node, list):
        for item in node:
            if not _is_idle(item):
                _read(item, words, uses, imports)
        words.append("]")
    elif not isinstance(node, ast.AST):
        words.append(repr(node))
    elif isinstance(node, ast.Name):
        uses.add(node.id)
        words.append(node.id)
    elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
        uses.add(dotted := f"{node.value.id}.{node.attr}")
        words.append(dotted)
    else:
        if isinstance(node, ast.Import | ast.ImportFrom):
            imports.update(_imported(node))
        words.append(type(node).__name__)
        for field in node._fields:
            _read(getattr(node, field), words, uses, imports)


class Package:
    """Definitions go by their dotted paths, as in `cytovi_workflow.core.keys.LATENT`."""

    def __init__(self, folder: Path) -> None:
        self.files = {
            ".".join([NAME, *path.relative_to(folder).with_suffix("").parts]).removesuffix(
                ".__init__"
            ): path
            for path in folder.rglob("*.py")
        }
        self._module, self._definition = cache(self._parse), cache(self._describe)

    def _parse(self, module: str) -> tuple[dict[str, list[ast.stmt]], dict[str, str]]:
        """Its statements by the name that they define, and its imports."""
        statements, imports = defaultdict(list), dict[str, str]()
        for node in ast.parse(self.files[module].read_bytes()).body:
            if isinstance(node, ast.Import | ast.ImportFrom):
                imports.update(_imported(node))
            elif not _is_idle(node):
                for name in _defined(node):
                    statements[name].append(node)
        return dict(statements), imports

    def _describe(self, path: str) -> tuple[str, set[str]]:
        """A definition's content, and the paths of what it uses."""
        if path in self.files:
            statements, imports = self._module(path)
            return "", {*(f"{path}.{name}" for name in statements), *imports.values()}
        module, _, name = path.rpartition(".")
        if module not in self.files:  # An attribute of a definition.
            return "", {module}
        statements, imports = self._module(module)
        words: list[str] = []
        uses, own = {name, ON_IMPORT}, dict[str, str]()
        _read(statements.get(name, []), words, uses, own)
        if "__file__" in uses:  # It may read the tables that lie beside it.
            tables = sorted(self.files[module].parent.rglob("*.tsv"))
            words += [table.read_text("utf-8") for table in tables]
        known = {name: f"{module}.{name}" for name in statements} | imports | own
        parts = (use.partition(".") for use in uses)
        paths = {known[first] + dot + rest for first, dot, rest in parts if first in known}
        return " ".join([*words, *sorted(paths)]), paths | set(own.values()) - set(self.files)

    def contents(self, module: str) -> tuple[dict[str, str], set[str]]:
        """All the code that the module can run, by path, and the libraries that this calls."""
        contents, libraries = dict[str, str](), set()
        pending = {f"{module}.{name}" for name in self._module(module)[0]}
        while pending:
            path = pending.pop()
            if (top := path.partition(".")[0]) != NAME:
                libraries.add(top)
            elif path not in contents and path != f"{NAME}.__version__":
                contents[path], used = self._definition(path)
                pending |= used
        return contents, libraries - sys.stdlib_module_names

    def reach(self, module: str) -> tuple[str, list[str]]:
        """The same, with the code as a hash."""
        contents, libraries = self.contents(module)
        digest = hashlib.sha256(repr(sorted(contents.items())).encode()).hexdigest()[:16]
        return digest, sorted(libraries)
