"""Validation of options against a schema, with one-sentence error messages."""

from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import BaseModel, ValidationError

from gwtk.core import GwtkError


def validate_options[M: BaseModel](
    schema: type[M],
    values: Mapping[str, Any],
    key_prefix: tuple[str, ...] = (),
    owner_description: str = "",
    extra_valid_keys: Iterable[str] = (),
) -> M:
    """Validate `values` against `schema`, and raise the first error as a `GwtkError` that names the option."""
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        first_error = error.errors()[0]
        error_keys = [key for key in first_error["loc"] if isinstance(key, str)]
        option_name = ".".join([*key_prefix, *error_keys])
        if first_error["type"] != "extra_forbidden":
            message = first_error["msg"].removeprefix("Value error, ")
            summary = (
                f"Option {option_name}{owner_description} cannot be {first_error['input']!r:.60}"
                if error_keys
                else "Invalid options"
            )
            raise GwtkError(f"{summary}: {message[0].lower()}{message[1:]}.") from error
        section: Any = schema
        for key in error_keys[:-1]:
            section = section.model_fields[key].annotation
        valid_keys = sorted([*section.model_fields, *(extra_valid_keys if section is schema else ())])
        raise GwtkError(
            f"Unknown option {option_name}{owner_description}. Valid options: {', '.join(valid_keys) or 'none'}."
        ) from error
