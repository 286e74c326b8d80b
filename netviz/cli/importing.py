"""`netviz import`"""

from pathlib import Path
from typing import Any

import click

import netviz
from netviz.basics.messages import counted, file_size


@click.command("import")
@click.argument("checkpoints", nargs=-1, required=True, metavar="CHECKPOINT...")
@click.option(
    "--metrics", metavar="LOG", multiple=True, help="A CSV table, JSON records or TensorBoard's events."
)
@click.option("-o", "--output", type=Path, metavar="FILE", default="run.npz", help="The run file to write.")
@click.option("--overwrite", is_flag=True, help="Replace an existing run instead of moving it aside.")
@click.option("--title", metavar="TEXT", help="For the film.")
@click.option(
    "--count",
    metavar="step|epoch|age|N",
    help="If asked: what orders them. N is the Nth number in their names.",
)
@click.option("--steps-per-epoch", type=click.IntRange(min=1), metavar="N", help="Turns epochs into steps.")
@click.option("--encoding", metavar="NAME", help="Of a CSV table, such as gbk.  [default: detected]")
def import_checkpoints(checkpoints: tuple[str, ...], output: Path, **options: Any) -> None:
    """Make a run from the checkpoints of a training that has ended.

    \b
    Examples:
      netviz import checkpoints/*.pt --metrics metrics.csv
      netviz import trainer_output
    """
    run = netviz.from_checkpoints(checkpoints, path=output, **options)
    unit = "epoch" if run.header.steps_per_epoch == 1 else "step"
    steps = f"{counted(len(run.steps), 'checkpoint')}, from {unit} {run.steps[0]:,} to {run.steps[-1]:,}"
    click.echo(f"Wrote {output} ({file_size(run.path.stat().st_size)}): {steps}")
