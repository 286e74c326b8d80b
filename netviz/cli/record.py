"""`netviz record`, and `netviz demo`, which records the adder."""

import re
from pathlib import Path
from typing import Any

import click

import netviz
from netviz.basics.messages import file_size
from netviz.cli.check import echo_findings
from netviz.cli.shell import record_command
from netviz.cli.start_up import skip_matplotlib_docstrings
from netviz.options import FOLDER
from netviz.tasks.options import (
    ACTIVATIONS,
    BITS,
    MOST_BITS,
    MOST_SAMPLES,
    NORMS,
    OPTIMIZERS,
    SAMPLED,
    TASKS,
    RecordOptions,
)

INTERRUPTED = 130


def _widths(context: click.Context, option: click.Parameter, text: str | None) -> tuple[int, ...] | None:
    if text is None:
        return None
    if text == "0":
        return ()
    if not re.fullmatch(r"[1-9]\d{0,8}(, *[1-9]\d{0,8})*", text):
        raise click.BadParameter(f"expected the units in each layer, such as 8 or 8,8, and found {text!r}.")
    return tuple(map(int, text.split(",")))


def _choice(names: tuple[str, ...]) -> click.Choice[str]:
    return click.Choice(names, case_sensitive=False)


@click.command()
@click.option(
    "--task", type=_choice(TASKS), metavar="NAME", help=f"{', '.join(TASKS)}.  [default: {TASKS[0]}]"
)
@click.option("--data", type=Path, metavar="FILE", help="Learn from a CSV or .xlsx table instead.")
@click.option("--target", metavar="COLUMN", help="The table's column to predict.")
@click.option(
    "--ignore", multiple=True, metavar="COLUMNS", help="The table's columns to leave out, such as a,b."
)
@click.option("--keep", multiple=True, metavar="COLUMNS", help="Inputs that only look like row numbers.")
@click.option("--encoding", metavar="NAME", help="Of a CSV table, such as gbk.  [default: detected]")
@click.option("-o", "--output", type=Path, metavar="FILE", default="run.npz", help="The run file to write.")
@click.option("--overwrite", is_flag=True, help="Replace an existing run instead of moving it aside.")
@click.option("--bits", type=click.IntRange(1, MOST_BITS), help=f"Of the adder's numbers.  [default: {BITS}]")
@click.option(
    "--samples", type=click.IntRange(4, MOST_SAMPLES), metavar="N", help=f"Points, for {', '.join(SAMPLED)}."
)
@click.option("--noise", type=float, help="The standard deviation of those points from their shape.")
@click.option("--holdout", type=float, help="Share of the examples kept out of training.")
@click.option(
    "--hidden", callback=_widths, metavar="N[,N...]", help="Units per hidden layer; 0 for no layer."
)
@click.option("--activation", type=_choice(ACTIVATIONS), help="Of the hidden layers.")
@click.option("--norm", type=_choice(NORMS), help="Normalise each hidden layer before its activation.")
@click.option("--dropout", type=float, metavar="SHARE", help="Of the hidden units, left out at each step.")
@click.option(
    "--optimizer", type=_choice(OPTIMIZERS), help="A plain optimizer in place of the task's recipe."
)
@click.option("--lr", type=float, help="A constant learning rate in place of the task's recipe.")
@click.option("--weight-decay", type=float, help="Adds so much of each parameter to its gradient.")
@click.option("--batch-size", type=click.IntRange(min=1), help="Examples per step.")
@click.option("--steps", type=click.IntRange(1, 10**9), metavar="N", help="Take N steps, solved or not.")
@click.option("--every", type=click.IntRange(min=1), help="Steps between snapshots.  [default: automatic]")
@click.option(
    "--seed",
    type=click.IntRange(0, 2**32),
    metavar="N",
    default=RecordOptions.seed,
    help="Of the starting weights, batches and held-out rows.",
)
@click.option("--device", default=RecordOptions.device, help="cpu, cuda, cuda:1 or mps.")
def record(output: Path, overwrite: bool, **settings: Any) -> None:
    """Train on a built-in task or a table, and record the run.

    Settings that you leave out are the task's own, and it trains until it is solved.

    \b
    Examples:
      netviz record --task adder
      netviz record --task xor --optimizer sgd --lr 5 --steps 2000 -o xor.npz
      netviz record --task digits -o digits.npz
      netviz record --data flowers.csv --target species --holdout 0.2
    """
    options = RecordOptions(**settings)
    from netviz.tasks.record import record_task

    output = output.expanduser()
    finished = record_task(
        options,
        output,
        command=record_command(options),
        overwrite=overwrite,
        say=click.echo,
        diagnose=echo_findings,
    )
    click.echo(f"Wrote {output} ({file_size(output.stat().st_size)})")
    if not finished:
        raise SystemExit(INTERRUPTED)


@click.command()
def demo() -> None:
    """Train the adder and write its films and report into outputs/.

    \b
    Example:
      netviz demo
    """
    run = FOLDER / "adder.npz"
    click.get_current_context().invoke(record, output=run)
    skip_matplotlib_docstrings()
    click.echo(netviz.report(run, [run.with_suffix(suffix) for suffix in (".mp4", ".gif", ".html")]))
