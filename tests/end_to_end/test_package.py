import ast
import os
import shutil
import subprocess
import sys
import zipfile
from graphlib import TopologicalSorter
from pathlib import Path

import pytest
from paths import ROOT

LAYERS = ["core", "parsers", "capture", "index", "analysis", "export", "tui", "cli"]
MODULES = [path for layer in LAYERS for path in (ROOT / layer).rglob("*.py")]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = ["tracedive", *path.relative_to(ROOT).parts[: -node.level]] if node.level else []
            yield from (".".join([*package, *filter(None, [node.module]), alias.name]) for alias in node.names)


def test_imports_run_one_way_and_only_the_explorer_has_textual():
    wrong = []
    for path in MODULES:
        layer = path.relative_to(ROOT).parts[0]
        for name in imports(path):
            top, *inner = name.split(".")
            upwards = top == "tracedive" and LAYERS.index(inner[0]) > LAYERS.index(layer)
            if upwards or (top == "textual" and layer != "tui"):
                wrong.append((str(path.relative_to(ROOT)), name))
    assert wrong == [("analysis/api.py", "tracedive.export.formats.export")]  # the API offers the writers too


def test_no_import_circle_remains_counting_those_for_types_and_inside_functions():
    modules = {".".join(("tracedive", *path.relative_to(ROOT).with_suffix("").parts)): path for path in MODULES}
    graph = {
        module: {name if name in modules else name.rpartition(".")[0] for name in imports(path)} & modules.keys()
        for module, path in modules.items()
    }
    assert len(list(TopologicalSorter(graph).static_order())) == len(MODULES)


def test_reading_an_index_needs_nothing_that_builds_one():
    names = {name for path in (ROOT / "index/reading").glob("*.py") for name in imports(path)}
    assert [name for name in names if name.startswith("tracedive.index.building")] == []


def test_help_imports_nothing_slow():
    code = (
        "import sys; from tracedive.cli.main import *; [make_parser(c) for c in (None, *COMMANDS)]; print(*sys.modules)"
    )
    loaded = subprocess.run(
        [sys.executable, "-P", "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not {"numpy", "textual", "rich"} & set(loaded)


def test_the_wheel_has_every_module_and_runs_outside_the_checkout(tmp_path):
    pytest.importorskip("setuptools")
    source = tmp_path / "source"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "tests", "build", "*.egg-info", "__pycache__"))
    build = "from setuptools import build_meta; build_meta.build_wheel('dist')"
    subprocess.run([sys.executable, "-P", "-c", build], cwd=source, check=True, capture_output=True)
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        packed = {name for name in wheel.namelist() if name.endswith(".py")}
        wheel.extractall(tmp_path / "site")
    assert packed == {f"tracedive/{path.relative_to(ROOT)}" for path in [*MODULES, ROOT / "__main__.py"]}
    libraries = Path(pytest.__file__).parents[1]
    done = subprocess.run(
        [sys.executable, "-S", "-m", "tracedive", "demo"],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": f"{tmp_path / 'site'}:{libraries}"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert str(tmp_path / "site") in done.stdout.replace("\n          ", "")
    assert "spans" in done.stdout
