"""The `melmill` command. Each subcommand is a module here, and imports the library only when it runs."""

import gc
import os
import sys
from importlib import import_module
from typing import Any

import click

import melmill
from melmill.cli.output import NOTHING_DONE, PARTLY_DONE, log_to_stderr, say
from melmill.errors import MelmillError, unknown

_COMMANDS = (
    *("build", "features", "info", "list", "annotate", "remove", "verify", "pack"),
    *("report", "review", "export", "identify", "svc-pack", "dialogue"),
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*_COMMANDS]  # once that command is loaded, `list` here is its module

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in _COMMANDS:
            raise click.UsageError(unknown("command", cmd_name, _COMMANDS), ctx)
        command = import_module(f"melmill.cli.{cmd_name.replace('-', '_')}").command
        command.short_help = command.help.partition("\n\n")[0]  # click's own is cut off at the line's end
        return command

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        ctx.meta["arguments"] = tuple(args)  # for a message that gives the command to run instead
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with log_to_stderr():
                return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click leaves quietly
        except MelmillError as error:
            say(f"Error: {error}")
            if error.partly_done:
                sys.exit(PARTLY_DONE)
        except OSError as error:
            say(f"Error: {error.filename}: {error.strerror}" if error.filename else f"Error: {error.strerror or error}")
        except KeyboardInterrupt:
            say("Stopped. Run the command again to carry on.")
            sys.exit(130)
        sys.exit(NOTHING_DONE)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(melmill.__version__, prog_name="melmill")
def main() -> None:
    """Turn audio and video into the exact features that a speech model expects.

    Exit status: 0 all done; 1 some clips failed, or damage was found; 2 nothing could be done, and nothing
    was changed; 3 an error stopped the work part way; 130 Ctrl-C.
    """
    # The workers are melmill's own threads, and starting NumPy's idle ones takes time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def run() -> None:
    """`main` in a process of its own, which spends no time looking for garbage as it starts and ends."""
    gc.set_threshold(100_000)
    try:
        main(prog_name="melmill")
    finally:
        gc.freeze()
