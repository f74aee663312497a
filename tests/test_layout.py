"""The import order of docs/design.md, and the modules that the most common command loads."""

import ast
import re
import subprocess
import sys

import pytest


def get_imported_names(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.fixture
def package_order(pytestconfig):
    """The packages in the manual's table, from the top layer down."""
    manual = (pytestconfig.rootpath / "docs/design.md").read_text()
    table = manual[manual.index("## Packages") : manual.index("## The application")]
    cells = re.findall(r"^\| (`.*?) \|", table, re.M)
    return [name for cell in cells for name in re.findall(r"\w+", cell)]


def test_every_package_is_in_the_manual_and_has_tests(pytestconfig, package_order):
    root = pytestconfig.rootpath
    assert {path.parent.name for path in root.glob("streamer/*/__init__.py")} == set(package_order)
    assert [name for name in package_order if not any(root.glob(f"tests/{name}/test_*.py"))] == []


def test_each_package_imports_only_from_those_below_it(pytestconfig, package_order):
    for index, package in enumerate(package_order):
        forbidden = {f"streamer.{name}" for name in package_order[:index]}
        forbidden |= {"training", "tensorflow", "librosa"}
        for path in (pytestconfig.rootpath / "streamer" / package).rglob("*.py"):
            for name in get_imported_names(path):
                assert not any(f"{name}.".startswith(f"{f}.") for f in forbidden), (path, name)


def test_analyze_loads_no_template_engine_database_or_server():
    code = "import sys, streamer.cli.analyze; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "streamer.domain.bed" in modules
    assert not {"jinja2", "sqlite3", "websockets", "asyncio"} & set(modules)
