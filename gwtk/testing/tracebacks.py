"""The source location of an exception within a plugin's code."""

from pathlib import Path
from traceback import walk_tb
from types import FrameType

from gwtk.core.errors import format_error
from gwtk.core.registry import PluginEntry


def format_plugin_exception(error: BaseException, entry: PluginEntry) -> str:
    """Return `error` as one line, prefixed with its location in the plugin's code if it has one."""
    location = locate_exception(error, entry)
    return f"{location}: {format_error(error)}" if location else format_error(error)


def locate_exception(error: BaseException, entry: PluginEntry) -> str | None:
    """Return ``file:line`` of the innermost traceback frame in the plugin's code, or None if there is no such frame.

    gwtk wraps exceptions from a plugin's import or constructor in a GwtkError, so the cause is searched too.
    """
    for frame, line_number in reversed(list(walk_tb(error.__traceback__))):
        if _is_plugin_frame(frame, entry):
            return f"{frame.f_code.co_filename}:{line_number}"
    return locate_exception(error.__cause__, entry) if error.__cause__ else None


def _is_plugin_frame(frame: FrameType, entry: PluginEntry) -> bool:
    """Return whether `frame` runs code from the plugin's top-level package, or from its registry's directory."""
    path, module_name = Path(frame.f_code.co_filename), frame.f_globals.get("__name__", "")
    package, plugin_package = (name.split(":")[0].split(".")[0] for name in (module_name, entry.descriptor.target))
    if path.name == "<string>":  # Generated code, such as a dataclass's __init__, has no source file.
        return False
    if package == "gwtk":
        return plugin_package == "gwtk" and module_name.startswith("gwtk.plugins.")
    if entry.module_directory is None:
        return bool(package == plugin_package)
    # The directory can also contain a virtual environment, so only the packages directly within it count.
    directory = Path(entry.module_directory)
    return path.parent == directory or any(path.is_relative_to(directory / name) for name in (package, plugin_package))
