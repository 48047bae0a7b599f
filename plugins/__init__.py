"""The built-in plugins, with one method per module. The rest of gwtk loads them only through the registry."""
