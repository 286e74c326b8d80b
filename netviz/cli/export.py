"""`netviz export` and `netviz examples`, which give a run's numbers as tables."""

from pathlib import Path

import click

import netviz
from netviz.basics.messages import counted, printable

SHOWN = 20


@click.command()
@click.argument("run")
@click.option("-o", "--output", type=Path, metavar="FILE", default="curves.csv", help="The table to write.")
def export(run: str, output: Path) -> None:
    """Write every curve of a run to a CSV table.

    \b
    Example:
      netviz export run.npz -o curves.csv
    """
    loaded = netviz.load(run)
    click.echo(f"Wrote {netviz.export(loaded, output)}: {counted(len(loaded.metrics), 'curve')}")


@click.command()
@click.argument("run")
@click.argument("other", required=False)
@click.option("-o", "--output", type=Path, metavar="FILE", help="Write all of them to this CSV table.")
def examples(run: str, other: str | None, output: Path | None) -> None:
    """List a run's examples, the most suspect first.

    An example's margin is its label's score less the best other, averaged over the training. One far
    below 0 is hard, odd or mislabelled. For two runs, this lists the examples that they answer differently.

    \b
    Examples:
      netviz examples run.npz
      netviz examples run.npz -o examples.csv
    """
    table = netviz.examples(run, other, output=output)
    names = [name for name in table.dtype.names or () if name != "learnt"]
    rows = [names, *([_shown(row[name]) for name in names] for row in table[:SHOWN])]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows if len(table) else ():
        click.echo("  ".join(cell.rjust(width) for cell, width in zip(row, widths, strict=True)))
    which = " that the runs answer differently" if other else ", the most suspect first"
    click.echo(f"{min(SHOWN, len(table))} of {counted(len(table), 'example')}{which}.")
    if output:
        click.echo(f"Wrote all of them to {output}.")


def _shown(cell: object) -> str:
    return f"{cell:.2f}" if isinstance(cell, float) else printable(str(cell))[:30]
