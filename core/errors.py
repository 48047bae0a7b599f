"""The exception that gwtk raises for invalid usage or input."""


class GwtkError(Exception):
    """Invalid usage or input. The message names the input, the cause and the remedy."""


def format_error(error: BaseException) -> str:
    """Return the message of `error` on one line, prefixed with its type name unless it is a `GwtkError`."""
    message = " ".join(str(error).split())
    return message if isinstance(error, GwtkError) else f"{type(error).__name__}: {message}"
