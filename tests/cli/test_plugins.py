import re
import sys
from pathlib import Path
from textwrap import dedent

import pytest

SCORER_CHECKS = ["score is finite for any mask", "output is deterministic", "inputs are unmodified"]


@pytest.fixture
def check_source(cli, monkeypatch):
    """Return a function that runs ``gwtk plugins check`` on the class `Custom` of a module with the given source."""
    monkeypatch.setattr("sys.path", [*sys.path])

    def run_check(source, kind="scorer"):
        Path("custom.py").write_text(dedent(source))
        Path("registry.toml").write_text(f'[{kind}.custom]\ntarget = "custom:Custom"\n')
        return cli("plugins", "check", "custom", "--registry", "registry.toml")

    return run_check


def find_locations(output):
    return [(Path(path), int(line_number)) for path, line_number in re.findall(r"(\S+\.py):(\d+): ", output)]


def find_marked_lines(path):
    """Return the locations of the lines that end with ``# raises``."""
    lines = Path(path).read_text().splitlines()
    return [(Path(path).resolve(), index + 1) for index, line in enumerate(lines) if line.endswith("# raises")]


def test_show_lists_plugin_options(cli):
    assert "transform.hop" in cli("plugins", "show", "cwth")[1]


def test_check_prints_each_passed_check(cli):
    exit_status, stdout, _ = cli("plugins", "check", "otsu")
    assert (exit_status, stdout.splitlines()) == (0, [f"passed  scorer otsu: {name}" for name in SCORER_CHECKS])


def test_check_reports_contract_violation_without_location(check_source):
    exit_status, stdout, stderr = check_source("""
        class Custom:
            def score(self, candidate):
                return float("nan")
    """)
    assert (exit_status, "FAILED" in stdout, "fails 1 of the checks" in stderr) == (1, True, True)
    assert find_locations(stdout) == []


@pytest.mark.parametrize(
    ("statement", "exception_name"),
    [
        ("1 / 0", "ZeroDivisionError"),
        ("np.linalg.inv(np.zeros((2, 2)))", "LinAlgError"),
        ("assert False", "AssertionError"),
        ("raise SystemExit(3)", "SystemExit"),
        ("raise ValueError(next(counter))", "ValueError"),
    ],
)
def test_check_reports_exception_once_at_innermost_plugin_frame(check_source, statement, exception_name):
    exit_status, stdout, stderr = check_source(f"""
        import itertools
        import numpy as np

        counter = itertools.count()

        def compute_score():
            {statement}  # raises

        class Custom:
            def score(self, candidate):
                return compute_score()
    """)
    assert find_locations(stdout) == find_marked_lines("custom.py")
    assert stdout.count(exception_name) == 1
    assert stdout.count(f"same exception as in '{SCORER_CHECKS[0]}'") == 2
    assert (exit_status, "fails 3 of the checks" in stderr) == (1, True)


def test_check_reports_exceptions_from_different_lines_separately(check_source):
    _, stdout, _ = check_source("""
        class Custom:
            def score(self, candidate):
                if not candidate.inside.any():
                    raise ValueError("invalid mask")  # raises
                self.call_count = getattr(self, "call_count", 0) + 1
                if self.call_count > 1:
                    raise ValueError("invalid mask")  # raises
                return 0.0
    """)
    assert find_locations(stdout) == find_marked_lines("custom.py")


def test_check_locates_exception_in_constructor(check_source):
    _, stdout, _ = check_source("""
        class Custom:
            def __init__(self):
                raise RuntimeError("no weights")  # raises

            def score(self, candidate): ...
    """)
    assert (find_locations(stdout), stdout.count("no weights")) == (find_marked_lines("custom.py"), 1)


def test_check_locates_exception_on_import(check_source):
    exit_status, _, stderr = check_source("import missing_dependency  # raises")
    assert (exit_status, find_locations(stderr)) == (2, find_marked_lines("custom.py"))


@pytest.mark.parametrize(
    ("directory", "module_name", "expected_file"),
    [(".", "sibling_module", "sibling_module.py"), (".venv", "library_module", "custom.py")],
)
def test_check_distinguishes_sibling_module_from_library(check_source, directory, module_name, expected_file):
    Path(directory).mkdir(exist_ok=True)
    Path(directory, f"{module_name}.py").write_text("def compute_score():\n    return 1 / 0  # raises\n")
    sys.path.append(str(Path(directory).resolve()))
    _, stdout, _ = check_source(f"""
        from {module_name} import compute_score

        class Custom:
            def score(self, candidate):
                return compute_score()  # raises
    """)
    assert find_locations(stdout) == find_marked_lines(expected_file)


def test_check_locates_exception_in_installed_subclass_of_builtin(cli, install):
    source = """
        from gwtk.core.hookspecs import Descriptor, hookimpl
        from gwtk.plugins.transforms.cwth import Cwth

        class Custom(Cwth):
            def transform(self, x, sample_rate, frequencies):
                return super().transform(x, "invalid", frequencies)  # raises

        @hookimpl
        def gwtk_transforms():
            return [Descriptor("custom", "raising_package:Custom")]
    """
    install("raising_package", dedent(source))
    assert find_locations(cli("plugins", "check", "custom")[1]) == find_marked_lines("site/raising_package.py")


def test_check_recognizes_repeated_exception_within_pipeline(check_source):
    source = """
        class Custom:
            def reconstruct(self, segment, mask):
                return 1 / 0  # raises
    """
    _, stdout, _ = check_source(source, "reconstructor")
    assert find_locations(stdout) == find_marked_lines("custom.py")
    assert (stdout.count("ZeroDivisionError"), stdout.count("same exception as in")) == (1, 4)


def test_train_rejects_unknown_timm_model(cli_error):
    assert "timm has no model 'resnet19'" in cli_error("train", "--backbone", "timm:resnet19", "--out", "m")
