import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    "arguments",
    [
        "--help",
        "plugins",
        "plugins show resnet50",
        "run --invalid",
        "run --saliency invalid",
        "run missing.hdf5",
        "train --out m --backbone invalid",
        "classify --transform invalid",
        "evaluate --classes invalid",
        "ablate --vary scorer=eta,invalid",
    ],
)
def test_help_listings_and_usage_errors_do_not_import_slow_dependencies(arguments):
    code = (
        f"import sys; from gwtk.cli.main import run_command_line; run_command_line({arguments.split()}); "
        "sys.exit(' '.join({'torch', 'gwpy', 'matplotlib'} & set(sys.modules)) or 0)"
    )
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr


def test_plugins_command_lists_builtins_and_broken_providers(cli, install):
    install("faulty", "raise ImportError('no libfoo')")
    exit_status, stdout, _ = cli("plugins")
    assert exit_status == 0
    assert all(text in stdout for text in ("cwth", "resnet50", "gradcampp", "eta", "dwt", "faulty is broken"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("frobnicate", "No such command"),
        ("run --gps soon", "--gps"),
        ("run --gps 5", "No strain is given"),
        ("run --saliency cam", "gradcampp, hirescam"),
        ("run --preset slow", "paper"),
        ("run --set hop", "key=value"),
        ("run --config missing.toml", "missing.toml"),
        ("train --out m --samples 5", "from 3 per class"),
    ],
)
def test_usage_error_prints_one_line(cli_error, arguments, message):
    assert message in cli_error(*arguments.split())
