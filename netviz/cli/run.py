"""`netviz run`"""

import gc
import os
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from netviz.cli.shell import command_line
from netviz.sources.script.running import after_import, script_runner
from netviz.words import counted

if TYPE_CHECKING:
    from netviz.sources.script.session import Session

PYTHONS_THRESHOLD = gc.get_threshold()


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("-o", "--output", type=Path, metavar="FILE", default="run.npz", help="The run file to write.")
@click.option("--overwrite", is_flag=True, help="Replace an existing run instead of moving it aside.")
@click.option("-m", "module", is_flag=True, help="SCRIPT is a module, as for python -m.")
@click.argument("script")
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def run(output: Path, overwrite: bool, module: bool, script: str, arguments: tuple[str, ...]) -> None:
    """Run a PyTorch training script as it is, and record it.

    \b
    Examples:
      netviz run train.py --epochs 3
      netviz run -o gan.npz -m project.train
    """
    command = command_line(["netviz", "run", *(["-m"] if module else []), script, *arguments])
    execute, path, process = (
        script_runner(script, arguments, module=module),
        output.expanduser().absolute(),
        os.getpid(),
    )
    sessions: list[Session] = []

    def listen() -> None:
        from netviz.sources.script.session import Session

        sessions.append(Session(path, command, overwrite))

    after_import("torch", listen)
    gc.set_threshold(*PYTHONS_THRESHOLD)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    status: object = None
    try:
        execute()
    except SystemExit as end:
        status = end.code
    except BaseException as error:
        _print_own_traceback(error)
        status = 130 if isinstance(error, KeyboardInterrupt) else 1
    if os.getpid() == process:
        _report([found for session in sessions for found in session.finish(interrupted=bool(status))])
    raise SystemExit(status)


def _print_own_traceback(error: BaseException) -> None:
    """Without the frames of netviz that lead to the script."""
    step = error.__traceback__
    while step and step.tb_frame.f_globals.get("__name__", "").startswith("netviz"):
        step = step.tb_next
    sys.excepthook(type(error), error.with_traceback(step), step)


def _report(written: list[tuple[str, Path, int]]) -> None:
    for name, path, steps in written:
        shown = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
        click.echo(f"netviz wrote {shown}: {name}, {counted(steps, 'step')}.", err=True)
    if not written and os.environ.get("RANK", "0") == "0":
        click.echo("netviz recorded nothing: no torch model was trained in this process.", err=True)
