"""No Python or Node module imports itself by way of others. `core/tests/structure` checks the Rust."""

import ast
import re
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest
from tools.programs import ROOT


def python_imports(file):
    """Those in functions and for types count too. A bare `import nearcast` does not: through it, a
    module reaches the exceptions, which load at their first use."""
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.ImportFrom) and node.level:
            source = file.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            for name in node.names:
                modules = (source / name.name, source)
                places = (
                    Path(f"{module}{end}") for module in modules for end in ("/__init__.py", ".py", ".pyi")
                )
                yield next(filter(Path.is_file, places))


def node_imports(file):
    return (
        (file.parent / name).resolve() for name in re.findall(r'require\("(\.[^"]*)"\)', file.read_text())
    )


LANGUAGES = {
    "Python": ("bindings-python/python", "*.py", python_imports),
    "Node": ("bindings-node/lib", "*.js", node_imports),
}


def check(folder, pattern, imports):
    """Raises `CycleError`, which lists a circle's files."""
    graph = {file: set(imports(file)) for file in folder.resolve().rglob(pattern)}
    assert any(graph.keys() & targets for targets in graph.values())
    TopologicalSorter(graph).prepare()


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_binding_has_no_circle(language):
    folder, pattern, imports = LANGUAGES[language]
    check(ROOT / folder, pattern, imports)


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_circle_is_found(language, tmp_path):
    (tmp_path / "inner").mkdir()
    for name, source in {
        "a.py": "from .inner import b",
        "inner/b.py": "def later():\n    from ..a import name",
        "a.js": 'require("./inner/b.js");',
        "inner/b.js": 'const { name } = require("../a.js");',
    }.items():
        (tmp_path / name).write_text(source)
    with pytest.raises(CycleError):
        check(tmp_path, *LANGUAGES[language][1:])
