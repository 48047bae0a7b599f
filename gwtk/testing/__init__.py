"""Contract checks for plugins, used by ``gwtk plugins check`` and by plugins' test suites.

>>> for check in gwtk.testing.checks("scorer", "otsu"):
...     check()
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from gwtk.config.layers import StrPath
from gwtk.config.plugin_config import PluginConfig
from gwtk.core import GwtkError
from gwtk.core.hookspecs import HOOKS
from gwtk.core.registry import Registry
from gwtk.testing.common import CheckFunction, ContractError
from gwtk.testing.tracebacks import format_plugin_exception, locate_exception

__all__ = ["Check", "check_plugin", "checks", "run_checks"]


@dataclass(frozen=True)
class Check:
    """A callable that raises if the plugin violates one requirement of its contract."""

    function: CheckFunction
    plugin_config: PluginConfig

    def __str__(self) -> str:
        return self.function.__name__.removeprefix("check_").replace("_", " ")

    def __call__(self) -> None:
        self.function(self.plugin_config.build_plugin())


def checks(kind: str, plugin: Any, *, registry: StrPath | None = None, **options: Any) -> list[Check]:
    """Return the checks for a plugin's name, class or instance. `kind` is one that ``gwtk plugins`` lists."""
    from gwtk.testing import dsp_checks, network_checks

    if kind not in HOOKS:
        raise GwtkError(f"Unknown kind '{kind}'. Choose one of: {', '.join(HOOKS)}.")
    plugin_config = PluginConfig.from_settings(Registry.discover_plugins(registry), kind, {"name": plugin, **options})
    return [
        Check(function, plugin_config) for function in (network_checks.CHECKS_BY_KIND | dsp_checks.CHECKS_BY_KIND)[kind]
    ]


def run_checks(plugin_checks: Iterable[Check]) -> Iterator[tuple[Check, str | None]]:
    """Run each check, and yield it with its failure message, or with None if it passes.

    An exception is described once. Later checks that raise the same type at the same line refer to the first. The
    exception's text is compared only if it has no location, because it often includes the size of the check's input.
    """
    first_check_by_exception: dict[tuple[type, str], Check] = {}
    for check in plugin_checks:
        failure = None
        try:
            check()
        except ContractError as error:
            failure = " ".join(str(error).split())
        except (Exception, SystemExit) as error:
            entry = check.plugin_config.entry
            exception_key = type(error), locate_exception(error, entry) or str(error)
            if first_check := first_check_by_exception.get(exception_key):
                failure = f"same exception as in '{first_check}'"
            else:
                first_check_by_exception[exception_key], failure = check, format_plugin_exception(error, entry)
        yield check, failure


def check_plugin(kind: str, plugin: Any, *, registry: StrPath | None = None, **options: Any) -> None:
    """Run all checks of a plugin, and raise an AssertionError that lists any failures."""
    results = run_checks(checks(kind, plugin, registry=registry, **options))
    if failures := [f"{check}: {failure}" for check, failure in results if failure is not None]:
        raise AssertionError("\n".join(failures))
