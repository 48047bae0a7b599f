"""The configuration of a selected plugin, with its validated options."""

import hashlib
import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel

from gwtk.config.validation import validate_options
from gwtk.core import Descriptor, GwtkError, Options
from gwtk.core.errors import format_error
from gwtk.core.protocols import PROTOCOLS
from gwtk.core.registry import PluginEntry, Registry

_VARIANT_OPTION = "variant"
"""The option that receives the NAME of a parameterized plugin such as ``timm:NAME``."""


@dataclass(frozen=True)
class PluginConfig:
    name: str
    entry: PluginEntry
    options: BaseModel = field(compare=False)
    registry: Registry = field(compare=False)
    plugin_object: Any = field(compare=False)
    """The class or the instance, if the plugin was passed as an object."""
    equality_key: str
    """Equal for two configurations of one entry only if they have the same behaviour."""

    @classmethod
    def from_settings(cls, registry: Registry, kind: str, settings: Mapping[str, Any]) -> PluginConfig:
        """Build a configuration from `settings`, where `name` is a name, class or instance and the rest are options."""
        name_or_object, option_values = (
            settings["name"],
            {key: value for key, value in settings.items() if key != "name"},
        )
        if isinstance(name_or_object, str | int | float):
            name, plugin_object = str(name_or_object), None
            entry, variant = registry.find_plugin(kind, name)
            plugin_class = entry.load_class()
            option_values |= {} if variant is None else {_VARIANT_OPTION: variant}
        else:
            plugin_class, plugin_object = (
                name_or_object if inspect.isclass(name_or_object) else type(name_or_object),
                name_or_object,
            )
            attributes_repr = "" if plugin_object is plugin_class else repr(getattr(plugin_object, "__dict__", ""))
            name, version = plugin_class.__name__, hashlib.sha256(attributes_repr.encode()).hexdigest()[:12]
            entry = PluginEntry(
                kind, Descriptor(name, f"{plugin_class.__module__}:{plugin_class.__qualname__}"), "python", version
            )
        required_methods = [key for key, value in vars(PROTOCOLS[kind]).items() if callable(value) and key[0] != "_"]
        if missing_methods := [
            method
            for method in required_methods
            if not hasattr(plugin_class, method) or method in getattr(plugin_class, "__abstractmethods__", ())
        ]:
            raise GwtkError(
                f"'{name}' from {entry.provider} is not a valid {kind}: it does not implement the method "
                f"{missing_methods[0]}. See gwtk.core.{PROTOCOLS[kind].__name__}, which it may subclass."
            )
        if plugin_object is None or plugin_object is plugin_class:
            options = validate_options(
                getattr(plugin_class, "Options", Options), option_values, (kind,), f" of '{name}'"
            )
        else:
            validate_options(Options, option_values, (kind,), f" of '{name}', which is already instantiated")
            options = (
                instance_options
                if isinstance(instance_options := getattr(plugin_object, "options", None), BaseModel)
                else Options()
            )
        return cls(name, entry, options, registry, plugin_object, f"{options!r} {id(plugin_class)}")

    def build_plugin(self) -> Any:
        if self.plugin_object is not None and not inspect.isclass(self.plugin_object):
            return self.plugin_object
        plugin_class: Any = self.plugin_object or self.entry.load_class()
        accepts_options = hasattr(plugin_class, "Options") and plugin_class.__init__ is not object.__init__
        try:
            return plugin_class(self.options) if accepts_options else plugin_class()
        except GwtkError:
            raise
        except (Exception, SystemExit) as error:
            raise GwtkError(
                f"The {self.entry.kind} '{self.name}' cannot be instantiated ({format_error(error)})."
            ) from error

    def has_name(self, name: str) -> bool:
        """Return whether `name`, with or without its provider prefix, refers to this plugin."""
        return self.entry.strip_provider_prefix(name) == self.entry.strip_provider_prefix(self.name)

    def to_settings(self) -> dict[str, Any]:
        """Return the configuration as a table of a config file."""
        excluded_options = {_VARIANT_OPTION} if ":" in self.entry.descriptor.name else set()
        return {"name": self.name, **self.options.model_dump(mode="json", exclude=excluded_options)}

    def to_keyword_argument(self) -> Any:
        """Return the configuration as a keyword argument's value for another API call."""
        if self.plugin_object is None:
            return self.to_settings()
        return (
            self.to_settings() | {"name": self.plugin_object}
            if inspect.isclass(self.plugin_object)
            else {"name": self.plugin_object}
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as settings, because a worker must load the plugin before it can construct the plugin's options."""
        return PluginConfig.from_settings, (self.registry, self.entry.kind, self.to_keyword_argument())
