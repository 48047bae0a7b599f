"""The ``gwtk`` entry point. Dependencies that are slow to import are loaded only by the commands that use them."""

import atexit
import gc
import logging
import os
import sys
from collections.abc import Sequence

import typer

import gwtk
from gwtk.cli import ablate, evaluate, learning, plugins, run, simulate, transform
from gwtk.cli.flags import report_error
from gwtk.core.errors import GwtkError
from gwtk.dsp.memory import raise_malloc_thresholds

app = typer.Typer(
    help="Find, classify and subtract glitches in gravitational-wave strain.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    run.run,
    transform.transform,
    learning.train,
    learning.classify,
    evaluate.evaluate,
    learning.embed,
    ablate.ablate,
    simulate.simulate,
):
    app.command()(command)
app.add_typer(plugins.app, name="plugins")


@app.callback(invoke_without_command=True)
def _print_version_or_help(
    context: typer.Context, version: bool = typer.Option(False, "--version", help="Print the version.")
) -> None:
    if version or context.invoked_subcommand is None:
        print(f"gwtk {gwtk.__version__}" if version else context.get_help())
        raise typer.Exit


def run_command_line(arguments: Sequence[str]) -> int:
    """Run a command line and return its exit status. An error is printed to stderr as one line."""
    logger, handler = logging.getLogger("gwtk"), logging.StreamHandler(sys.stdout)
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        return int(app(list(arguments), prog_name="gwtk", standalone_mode=False) or 0)
    except typer.TyperException as error:
        return report_error(error.format_message(), 2)
    except GwtkError as error:
        return report_error(str(error), 2)
    except OSError as error:
        return report_error(f"{error.strerror}: {error.filename}" if error.filename else str(error), 2)
    except MemoryError as error:
        return report_error(f"Out of memory. {error}", 2)
    except KeyboardInterrupt, typer.Abort:
        return report_error("Interrupted.", 130)
    finally:
        logger.removeHandler(handler)


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    # The libraries allocate millions of long-lived objects. Garbage collections that traverse them take 1 s or more.
    gc.set_threshold(20_000)
    raise_malloc_thresholds()
    exit_status = 1

    @atexit.register  # Registered first, so that it runs after the libraries' exit handlers.
    def exit_without_teardown() -> None:
        """Skip interpreter finalization, which takes over 1 s with torch loaded."""
        logging.shutdown()
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(exit_status)

    exit_status = run_command_line(sys.argv[1:])
    sys.exit(exit_status)
