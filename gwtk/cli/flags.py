"""Flags that several commands share, and their conversion to keyword arguments of the Python API."""

import sys
from collections.abc import Callable, Mapping
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

import typer

from gwtk.config.layers import parse_assignments


def _build_option_type(value_type: Any, metavar: str, help_text: str, *flag_names: str) -> Any:
    return Annotated[value_type | None, typer.Option(*flag_names, metavar=metavar, help=help_text)]


RegistryOption = Annotated[Path | None, typer.Option(metavar="FILE", help="A TOML file that registers custom plugins.")]
AssignmentsOption = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Set any option, such as transform.hop=64.")
]
_SHARED_FLAG_TYPES = {
    **{
        kind: _build_option_type(str, "NAME", f"The {kind} plugin. See gwtk plugins.")
        for kind in ("transform", "backbone", "saliency", "scorer", "reconstructor")
    },
    "model": _build_option_type(str, "DIRECTORY", "A model directory written by gwtk train."),
    "preset": _build_option_type(str, "NAME", "A named set of options: paper, fast or, for audio, acoustic."),
    "registry": RegistryOption,
    "config": _build_option_type(Path, "FILE", "A TOML or JSON configuration file, or a run.json."),
    "assignments": AssignmentsOption,
    "device": _build_option_type(str, "NAME", "Compute device: auto (CUDA if available), cpu or cuda."),
    "seed": _build_option_type(int, "N", "Seed of all random number generators."),
    "classes": _build_option_type(str, "A,B", "Comma-separated class names."),
    "snr": _build_option_type(str, "A,B:C", "SNR values or ranges, such as 10,30 or 8:90."),
    "overlap": _build_option_type(str, "glitch|signal", "Add an overlapping transient of this type to each injection."),
    "channel": _build_option_type(list[str], "NAME", "A channel to read. Repeatable."),
    "whitened": Annotated[bool | None, typer.Option("--whitened", help="The data is already approximately white.")],
    "sample_rate": _build_option_type(int, "HZ", "Sample rate of files that do not store one."),
    "gps": _build_option_type(list[float], "T", "GPS time of a trigger. Repeatable."),
    "triggers": _build_option_type(
        Path, "TABLE", "A table of GPS times or files, with their labels.", "--triggers", "--labels"
    ),
    "false_alarm_rate": _build_option_type(
        float, "FRACTION", "Fraction of normal clips to flag, for a model trained only on normal audio."
    ),
    "cache": _build_option_type(Path, "DIRECTORY", "Cache directory for scalograms, reused by later commands."),
    "workers": _build_option_type(int, "N", "Number of local worker processes."),
    "scheduler": _build_option_type(str, "ADDRESS", "Address of a Dask scheduler to run on."),
}
INPUT_FLAGS = ("channel", "whitened", "sample_rate")
DATASET_FLAGS = ("triggers", *INPUT_FLAGS, "cache", "false_alarm_rate")
NETWORK_FLAGS = ("transform", "backbone")
PIPELINE_FLAGS = (*NETWORK_FLAGS, "saliency", "scorer", "reconstructor", "model")
INJECTION_FLAGS = ("classes", "snr", "overlap", "seed")
CONFIG_FLAGS = ("preset", "registry", "config", "assignments", "device")

OutputDirectoryOption = Annotated[Path, typer.Option(metavar="DIRECTORY", help="Output directory.")]
DatasetArgument = Annotated[
    list[Path] | None, typer.Argument(help="Strain or audio files, or directories named by class.")
]


def add_shared_flags[Command: Callable[..., Any]](*flag_names: str) -> Callable[[Command], Command]:
    """Return a decorator that adds the named flags to a command, which receives them as ``**shared_flags``.

    A parameter that the command declares takes precedence over a shared flag of the same name.
    """

    def extend_signature(command: Command) -> Command:
        *declared_parameters, _ = signature(command).parameters.values()
        annotations = {name: _SHARED_FLAG_TYPES[name] for name in flag_names if name not in command.__annotations__}
        shared_parameters = [
            Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
            for name, annotation in annotations.items()
        ]
        command.__signature__ = Signature([*declared_parameters, *shared_parameters])  # type: ignore[attr-defined]
        command.__annotations__ |= annotations
        return command

    return extend_signature


def build_keywords(arguments: Mapping[str, Any], *, progress: bool = True) -> dict[str, Any]:
    """Convert a command's ``locals()`` to the keyword arguments of its API function.

    Unset flags are omitted, so that they do not override a configuration file.
    """
    keywords: dict[str, Any] = {"progress": True} if progress else {}
    for name, value in {**arguments, **arguments.get("shared_flags", {})}.items():
        if name == "shared_flags" or value is None or value is False or value == []:
            continue
        if name == "assignments":
            keywords["options"] = parse_assignments(value)
        elif name.startswith("no_"):
            keywords[name.removeprefix("no_")] = False
        elif name == "classes":
            keywords[name] = split_comma_list(value)
        elif name == "snr" and isinstance(value, str):
            keywords[name] = [level.split(":") if ":" in level else level for level in split_comma_list(value)]
        else:
            keywords[name] = value
    return keywords


def split_comma_list(text: str) -> list[str]:
    return [item.strip() for item in text.split(",")]


def report_error(message: str, exit_status: int) -> int:
    """Print `message` to stderr as one line, and return `exit_status`."""
    print("error:", " ".join(message.split()), file=sys.stderr)
    return exit_status
