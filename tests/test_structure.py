"""What the import linter and a passing suite cannot see."""

import ast
import os
import subprocess
import sys
from pathlib import Path

import grimp

ROOT = Path(__file__).parent.parent


def test_no_import_by_string_closes_a_circle():
    graph = grimp.build_graph("nfrspec", cache_dir=None)
    named = []
    for module in graph.modules:
        path = ROOT / module.replace(".", "/")
        source = (path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_text()
        if "import_module" in source:
            texts = {n.value for n in ast.walk(ast.parse(source)) if isinstance(n, ast.Constant)}
            package = module if path.is_dir() else module.rpartition(".")[0]
            near = {f"{package}.{text}" for text in texts}
            below = graph.find_descendants(module) if path.is_dir() else set()
            named += [(module, m) for m in graph.modules & (texts | near | below) - {module}]
    assert ("nfrspec.cli", "nfrspec.cli.commands.run") in named
    assert [pair for pair in named if graph.chain_exists(pair[1], pair[0])] == []


def test_the_architecture_page_shows_every_package():
    page = (ROOT / "docs" / "architecture.md").read_text()
    packages = [*ROOT.glob("nfrspec/*/__init__.py"), *ROOT.glob("plugins/*/__init__.py")]
    assert [path.parent.name for path in packages if f"{path.parent.name}/" not in page] == []


def test_in_ci_a_live_test_may_skip_only_for_a_listed_reason():
    Path("allowed").write_text("# no comment counts\nno GPU\n")
    Path("conftest.py").write_text("from tests.conftest import pytest_runtest_makereport")
    Path("test_it.py").write_text(
        "import pytest\n"
        "@pytest.mark.live\n"
        "@pytest.mark.parametrize('why', ['no GPU', 'opa is not on PATH'])\n"
        "def test(why): pytest.skip(why)\n"
    )
    env = os.environ | {
        "NFRSPEC_ALLOWED_SKIPS": os.path.abspath("allowed"),
        "PYTHONPATH": str(ROOT),
    }
    env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    done = subprocess.run([sys.executable, "-m", "pytest"], env=env, capture_output=True, text=True)
    assert "1 failed, 1 skipped" in done.stdout
