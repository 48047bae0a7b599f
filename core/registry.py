"""Discovery of plugins (built in, installed, or listed in a registry file), and their import on first use."""

import hashlib
import os
import pkgutil
import sys
import tomllib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from importlib import metadata, resources
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import entrypoints
import pluggy

from gwtk.core import hookspecs
from gwtk.core.errors import GwtkError, format_error
from gwtk.core.hookspecs import HOOKS, VARIANT_SUFFIX, Descriptor, hookimpl

REGISTRY_ENV_VAR = "GWTK_REGISTRY"
_MAX_REGISTRY_BYTES = 1 << 20


@dataclass(frozen=True)
class PluginEntry:
    kind: str
    descriptor: Descriptor
    provider: str
    version: str
    module_directory: str | None = None
    """The directory of the user's registry file, if it contains the plugin's module."""

    def strip_provider_prefix(self, name: str) -> str:
        """Remove this entry's ``provider:`` prefix from `name`. As in package names, "-" and "_" are equivalent."""
        prefix, separator, suffix = name.partition(":")
        return suffix if separator and prefix.replace("_", "-") == self.provider.replace("_", "-") else name

    def load_class(self) -> Any:
        target = self.descriptor.target
        if self.module_directory:
            # Import it inside a synthetic package, so that an installed module of the same name cannot shadow it.
            package = sys.modules.setdefault(package_name := f"gwtk_user_{self.version}", ModuleType(package_name))
            package.__path__, target = [self.module_directory], f"{package_name}.{target}"
            if self.module_directory not in sys.path:
                sys.path.append(self.module_directory)
        try:
            return pkgutil.resolve_name(target)
        except (Exception, SystemExit) as error:
            raise GwtkError(
                f"The {self.kind} '{self.descriptor.name}' from {self.provider} cannot be loaded "
                f"({format_error(error)})."
            ) from error


@cache
def read_manifest() -> dict[str, Any]:
    """Return the parsed ``registry.toml`` of the gwtk package."""
    return tomllib.loads(resources.files("gwtk").joinpath("registry.toml").read_text("utf-8"))


@dataclass(frozen=True)
class Registry:
    entries: tuple[PluginEntry, ...] = ()
    provider_errors: tuple[tuple[str, str], ...] = ()
    """The name and error message of each package that failed to load. Other packages are unaffected."""

    @staticmethod
    def discover_plugins(file: str | os.PathLike[str] | None = None) -> Registry:
        """Return the built-in and installed plugins, plus those in the registry `file` (default: $GWTK_REGISTRY)."""
        installed = _discover_installed_plugins(
            tuple((path, Path(path).is_dir() and Path(path).stat().st_mtime_ns) for path in sys.path if path)
        )
        registry_path = file or os.environ.get(REGISTRY_ENV_VAR)
        return (
            replace(installed, entries=installed.entries + _read_registry_file(Path(registry_path)))
            if registry_path
            else installed
        )

    def find_matches(self, kind: str, name: str) -> list[tuple[PluginEntry, str | None]]:
        """Return (entry, variant) for each plugin of `kind` that matches `name`, which may be ``provider:name``.

        The variant is the NAME of a parameterized plugin such as ``timm:NAME``, and None for any other plugin.
        """
        matches: list[tuple[PluginEntry, str | None]] = []
        for entry in (entry for entry in self.entries if entry.kind == kind):
            entry_name, requested_name = entry.descriptor.name, entry.strip_provider_prefix(name)
            if entry_name.endswith(VARIANT_SUFFIX) and requested_name.startswith(
                prefix := entry_name.removesuffix(VARIANT_SUFFIX) + ":"
            ):
                matches.append((entry, requested_name.removeprefix(prefix)))
            elif entry_name == requested_name:
                matches.append((entry, None))
        return matches

    def find_plugin(self, kind: str, name: str) -> tuple[PluginEntry, str | None]:
        """Return the only result of `find_matches`. Raise `GwtkError` if `name` is unknown or ambiguous."""
        if not (matches := self.find_matches(kind, name)):
            raise self.build_unknown_plugin_error(kind, name, [entry for entry in self.entries if entry.kind == kind])
        if len(matches) > 1:
            qualified_names = ", ".join(f"{entry.provider}:{name}" for entry, _ in matches)
            raise GwtkError(f"Several packages provide the {kind} '{name}'. Choose one of: {qualified_names}.")
        return matches[0]

    def build_unknown_plugin_error(self, kind: str, name: str, available: Iterable[PluginEntry]) -> GwtkError:
        names = ", ".join(sorted({entry.descriptor.name for entry in available}))
        provider_failures = "".join(
            f" The package {provider} is broken ({reason})." for provider, reason in self.provider_errors
        )
        return GwtkError(f"Unknown {kind} '{name}'. Choose one of: {names}.{provider_failures}")


@lru_cache(maxsize=1)
def _discover_installed_plugins(_cache_key: object) -> Registry:
    """Return the built-in plugins and those of installed packages.

    Scanning the entry points takes longer than a short transform, so the result is cached until `_cache_key`, the
    entries of ``sys.path`` and their modification times, changes.
    """
    entries, provider_errors = (
        _collect_entries("gwtk", metadata.version("gwtk"), lambda: _build_hook_implementations(read_manifest())),
        [],
    )
    for entry_point in entrypoints.get_group_all("gwtk"):
        provider, version = (
            (entry_point.distro.name, entry_point.distro.version) if entry_point.distro else (entry_point.name, "")
        )
        try:
            entries += _collect_entries(provider, version or "", entry_point.load)
        except (Exception, SystemExit) as error:
            provider_errors.append((provider, format_error(error)))
    return Registry(tuple(dict.fromkeys(entries)), tuple(dict.fromkeys(provider_errors)))


def _read_registry_file(path: Path) -> tuple[PluginEntry, ...]:
    try:
        if path.stat().st_size > _MAX_REGISTRY_BYTES:
            raise ValueError(f"its size exceeds the limit of {_MAX_REGISTRY_BYTES >> 20} MB")
        tables = tomllib.loads(path.read_text("utf-8-sig"))
        if unknown_kinds := sorted(tables.keys() - HOOKS.keys()):
            raise ValueError(f"'{unknown_kinds[0]}' is not a plugin kind (expected one of: {', '.join(HOOKS)})")
        entries, directory = (
            _collect_entries(path.stem, "", lambda: _build_hook_implementations(tables)),
            path.resolve().parent,
        )
    except (OSError, ValueError, TypeError, AttributeError, RecursionError) as error:
        raise GwtkError(
            f"The registry {path} cannot be used: {error}. Declare each plugin as a table such as [scorer.mine], with "
            'target = "module:Class".'
        ) from error
    versioned_entries = []
    for entry in entries:
        module_path = directory.joinpath(*entry.descriptor.target.partition(":")[0].split("."))
        source_path = next(
            (file for file in (Path(f"{module_path}.py"), module_path / "__init__.py") if file.is_file()), None
        )
        # The version is a checksum of the source, so that editing a plugin changes the run's fingerprint.
        version = hashlib.sha256(bytes(directory) + source_path.read_bytes()).hexdigest()[:12] if source_path else ""
        versioned_entries.append(
            replace(entry, version=version, module_directory=str(directory) if source_path else None)
        )
    return tuple(versioned_entries)


def _build_hook_implementations(tables: dict[str, Any]) -> object:
    """Return an object whose hook implementations list the plugins in the `tables` of a registry file."""

    def build_hook(kind: str) -> Callable[[], list[Descriptor]]:
        return hookimpl(lambda: [Descriptor(name, **fields) for name, fields in tables.get(kind, {}).items()])

    return SimpleNamespace(**{name: build_hook(kind) for kind, name in HOOKS.items()})


def _collect_entries(provider: str, version: str, load_hooks: Callable[[], object]) -> list[PluginEntry]:
    """Call the hooks of the object that `load_hooks` returns, and return one entry per descriptor.

    Each provider has a separate plugin manager, so that every failure is attributed to its provider.
    """
    manager = pluggy.PluginManager("gwtk")
    manager.add_hookspecs(hookspecs)
    manager.register(plugin := load_hooks(), provider)
    manager.check_pending()
    if not manager.get_hookcallers(plugin):
        raise ValueError(f"it has no function decorated with @hookimpl. The hooks are {', '.join(HOOKS.values())}")
    descriptors = [
        (kind, descriptor)
        for kind, hook_name in HOOKS.items()
        for hook_result in getattr(manager.hook, hook_name)()
        for descriptor in hook_result
    ]
    if not all(
        isinstance(descriptor, Descriptor) and all(isinstance(value, str) for value in vars(descriptor).values())
        for _, descriptor in descriptors
    ):
        raise TypeError("each plugin must be a Descriptor whose name, target and summary are strings")
    return [PluginEntry(kind, descriptor, provider, version) for kind, descriptor in descriptors]
