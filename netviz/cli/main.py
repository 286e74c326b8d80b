"""The `netviz` command."""

from typing import Any

import click

from netviz import __version__
from netviz.basics.messages import spelling
from netviz.cli.check import check
from netviz.cli.explain import explain
from netviz.cli.export import examples, export
from netviz.cli.gradcheck import gradcheck
from netviz.cli.importing import import_checkpoints
from netviz.cli.info import info
from netviz.cli.record import demo, record
from netviz.cli.render import render
from netviz.cli.report import report
from netviz.cli.run import run
from netviz.cli.shell import as_flag
from netviz.cli.watch import watch
from netviz.errors import NetvizError


class Commands(click.Group):
    """The commands, under which options are named as flags and the user's errors need no traceback."""

    def invoke(self, ctx: click.Context) -> Any:
        token = spelling.set(as_flag)
        try:
            return super().invoke(ctx)
        except NetvizError as error:
            raise click.ClickException(str(error)) from error
        finally:
            spelling.reset(token)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(__version__, prog_name="netviz")
def main() -> None:
    """Watch a neural network learn.

    \b
    Example:
      netviz record --task adder
      netviz render run.npz
    """


for command in (
    demo,
    record,
    run,
    import_checkpoints,
    watch,
    render,
    check,
    examples,
    explain,
    gradcheck,
    report,
    export,
    info,
):
    main.add_command(command)
