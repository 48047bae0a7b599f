"""The ``gwtk plugins`` command and its ``show`` and ``check`` subcommands."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from gwtk.cli import flags
from gwtk.config.layers import parse_assignments
from gwtk.core import GwtkError, Options
from gwtk.core.hookspecs import HOOKS
from gwtk.core.registry import PluginEntry, Registry, read_manifest

app = typer.Typer(rich_markup_mode=None)
PluginNameArgument = Annotated[str, typer.Argument(help="A plugin's name, or provider:name.")]
PluginKindOption = Annotated[
    str | None, typer.Option(help="Select one plugin kind, if several kinds have a plugin of this name.")
]


@app.callback(invoke_without_command=True)
def plugins(context: typer.Context, registry: flags.RegistryOption = None) -> None:
    """List the available plugins, show a plugin's options, or check a plugin against its contract."""
    from gwtk.report.summary import print_table

    context.obj = registry
    if context.invoked_subcommand:
        return
    plugin_registry, defaults = Registry.discover_plugins(registry), read_manifest()["defaults"]
    rows = [
        asdict(entry.descriptor)
        | {"kind": kind, "provider": f"{entry.provider} {entry.version}"}
        | {"default": "yes" if entry.provider == "gwtk" and defaults[kind] == entry.descriptor.name else ""}
        for kind in HOOKS
        for entry in plugin_registry.entries
        if entry.kind == kind
    ]
    print_table(("kind", "name", "default", "provider", "summary"), rows)
    for provider, reason in plugin_registry.provider_errors:
        print(f"{provider} is broken: {reason}")


@app.command()
def show(
    context: typer.Context,
    name: PluginNameArgument,
    kind: PluginKindOption = None,
    registry: flags.RegistryOption = None,
) -> None:
    """Print a plugin's options."""
    from gwtk.report.summary import print_table

    for entry in _find_entries(name, kind, registry or context.obj):
        print(f"{entry.kind} {name}, from {entry.provider} {entry.version}: {entry.descriptor.summary}")
        fields = getattr(entry.load_class(), "Options", Options).model_fields
        rows = [
            {
                "option": f"{entry.kind}.{key}",
                "default": "required" if field.is_required() else str(field.default).replace("None", "unset"),
                "description": field.description,
            }
            for key, field in fields.items()
        ]
        print_table(("option", "default", "description"), rows) if rows else print("The plugin has no options.")


@app.command()
def check(
    context: typer.Context,
    name: PluginNameArgument,
    kind: PluginKindOption = None,
    registry: flags.RegistryOption = None,
    assignments: flags.AssignmentsOption = None,
) -> int:
    """Check a plugin against the contract of its kind."""
    from gwtk.testing import checks, run_checks
    from gwtk.testing.tracebacks import format_plugin_exception

    overrides, registry_path, failure_count = parse_assignments(assignments or ()), registry or context.obj, 0
    for entry in _find_entries(name, kind, registry_path):
        options = {key.removeprefix(f"{entry.kind}."): value for key, value in overrides.items()}
        try:
            plugin_checks = checks(entry.kind, name, registry=registry_path, **options)
        except GwtkError as error:  # The plugin's module can raise on import.
            raise GwtkError(format_plugin_exception(error, entry)) from error
        for plugin_check, failure in run_checks(plugin_checks):
            failure_count += failure is not None
            title = f"{entry.kind} {name}: {plugin_check}"
            print(f"passed  {title}" if failure is None else f"FAILED  {title}\n        {failure}")
    return flags.report_error(f"{name} fails {failure_count} of the checks.", 1) if failure_count else 0


def _find_entries(name: str, kind: str | None, registry_path: Path | None) -> list[PluginEntry]:
    """Return the plugin called `name` of the specified `kind`, or of every kind that has one."""
    registry = Registry.discover_plugins(registry_path)
    if kind is not None and kind not in HOOKS:
        raise GwtkError(f"Unknown kind '{kind}'. Choose one of: {', '.join(HOOKS)}.")
    if kinds := [kind] if kind else [plugin_kind for plugin_kind in HOOKS if registry.find_matches(plugin_kind, name)]:
        return [registry.find_plugin(plugin_kind, name)[0] for plugin_kind in kinds]
    raise registry.build_unknown_plugin_error("plugin", name, registry.entries)
