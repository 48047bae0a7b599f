"""Runs the examples of the docstrings, the README and the docs, in a directory with their input files."""

import doctest
import importlib
import re
import shlex
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import soundfile
import typer

import gwtk
import gwtk.testing
from gwtk.cli.main import app
from gwtk.io.strain.frame_writer import FrameChannel, write_frame

ROOT_DIRECTORY = Path(__file__).parents[1]
GLITCH_GPS = 1187008881.389
PARSE_ONLY_PATTERN = re.compile(r"--event|--scheduler|--workers|--span|train --triggers|--model m$|map/tags")
"""Matches the commands that are only parsed, because they need GWOSC, a cluster or a fully trained model."""
SHORT_RUN_FLAGS = {
    "train": "--epochs 1 --samples 100 --backbone compact",
    "ablate": "--samples 2 --set train.samples=20 --set train.epochs=1 --set train.backbone=compact",
    "embed": "--no-extract --preset fast",
}
"""Appended to a subcommand to shorten its run time."""
COMMANDS = [
    line.split("#")[0].strip()
    for page in [ROOT_DIRECTORY / "README.md", *sorted((ROOT_DIRECTORY / "docs").glob("*.md"))]
    for block in re.findall(r"```sh\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    for line in block.splitlines()
    if line.startswith("gwtk ")
]
DOCTEST_MODULES = [
    ".".join(path.relative_to(ROOT_DIRECTORY).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted((ROOT_DIRECTORY / "gwtk").rglob("*.py"))
    if ">>> " in path.read_text("utf-8")
]


def write_strain(directory):
    for seed, name in enumerate(("L1", "H1")):
        simulation = gwtk.simulate(
            classes=["Blip"], count=1, snr=(30, 30), sample_rate=1024, start=GLITCH_GPS - 12, seed=seed
        )
        strain = simulation.strain if name == "L1" else simulation.strain - simulation.injected
        strain.name = strain.channel = f"{name}:Strain"
        strain.write(directory / f"{name}.hdf5")
        write_frame(directory / f"{name}.gwf", strain.t0.value, 24, [FrameChannel(strain.name, strain.value, 1024)], {})
        psd = strain.psd(4, method="median")
        np.savetxt(directory / f"{name}-psd.txt", np.column_stack([psd.frequencies.value, psd.value]))
    with h5py.File(directory / "omicron.h5", "w") as file:
        file["triggers"] = np.array([(GLITCH_GPS, 30.0)], [("time", "f8"), ("snr", "f8")])


def write_labelled_strain(directory):
    simulation = gwtk.simulate(classes=["Blip", "Tomte"], count=12, snr=(30, 30), sample_rate=512)
    (directory / "frames").mkdir()
    simulation.strain.write(directory / "frames" / "X1.hdf5")
    (directory / "observing.txt").write_text(f"{simulation.strain.t0.value} {simulation.strain.t0.value + 30}\n")
    rows = [f"{injection.gps},{injection.label}\n" for injection in simulation.injections]
    (directory / "gravity-spy.csv").write_text("".join(["gps,label\n", *rows]))
    (directory / "partly-labelled.csv").write_text(
        "".join(["gps,label\n", *rows[:-1], f"{simulation.injections[-1].gps},\n"])
    )
    for index, injection in enumerate(simulation.injections):
        (class_directory := directory / "catalogue" / injection.label).mkdir(parents=True, exist_ok=True)
        simulation.strain.crop(injection.gps - 6, injection.gps + 6).write(class_directory / f"{index}.hdf5")


def write_audio_clips(directory):
    rng = np.random.default_rng(0)
    for index in range(20):
        (class_directory := directory / "clips" / ("normal", "abnormal")[index % 2]).mkdir(parents=True, exist_ok=True)
        tone = index % 2 * np.sin(np.arange(16_000))
        soundfile.write(class_directory / f"{index:08d}.wav", 0.1 * (rng.standard_normal(16_000) + tone), 16_000)
    for name in ("mimii", "held-out"):
        shutil.copytree(directory / "clips", directory / name)
    gwtk.train(directory / "clips", preset="acoustic", epochs=1, out=directory / "sounds")
    for path in (directory / "held-out").rglob("*.wav"):
        soundfile.write(path, 0.1 * rng.standard_normal(16_000), 16_000)


def write_plugins(directory):
    guide = (ROOT_DIRECTORY / "docs" / "plugins.md").read_text("utf-8")
    (directory / "mine.py").write_text(re.search(r"```python\n(# mine.py.*?)```", guide, re.DOTALL)[1])
    (directory / "mine.toml").write_text(re.findall(r"```toml\n(.*?)```", guide, re.DOTALL)[-1])


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("examples")
    for write_inputs in (write_strain, write_labelled_strain, write_audio_clips, write_plugins):
        write_inputs(directory)
    return directory


@pytest.fixture
def working_directory(input_directory, tmp_path, monkeypatch):
    shutil.copytree(input_directory, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", DOCTEST_MODULES)
def test_docstring_examples_produce_documented_output(working_directory, name):
    results = doctest.testmod(importlib.import_module(name), extraglobs={"gwtk": gwtk, "np": np})
    assert results.attempted > results.failed == 0


@pytest.mark.parametrize("command", dict.fromkeys(COMMANDS))
def test_documented_command_succeeds(working_directory, cli, command):
    _, name, *arguments = shlex.split(command)
    if PARSE_ONLY_PATTERN.search(command):
        context = typer.main.get_command(app).commands[name].make_context(name, arguments)
        assert any(context.params.values())
        return
    if "--model m " in command:
        Path("sounds").rename("m")
    if "--from" in command:
        arguments += ["--epochs", "1"]
    elif "clips/" not in command and "mimii/" not in command:
        arguments += SHORT_RUN_FLAGS.get(name, "").split()
        arguments += ["--backbone", "plain"] if "plain" in command else []
    else:
        arguments += {"train": ["--epochs", "1"], "ablate": ["--set", "train.epochs=1"]}.get(name, [])
    if name == "evaluate" and "--model" not in command and "--triggers" not in command:
        arguments += ["--samples", "1", "--classes", "Blip"]
    status, _, error = cli(name, *arguments)
    assert (status, error.partition("error:")[2]) == (0, "")
