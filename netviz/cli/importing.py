"""`netviz import`"""

from pathlib import Path

import click

import netviz
from netviz.words import counted, file_size


@click.command("import")
@click.argument("checkpoints", nargs=-1, required=True, metavar="CHECKPOINT...")
@click.option("--metrics", metavar="LOG", help="A CSV table, a trainer_state.json, or TensorBoard's events.")
@click.option("-o", "--output", type=Path, metavar="FILE", default="run.npz", help="The run file to write.")
@click.option("--overwrite", is_flag=True, help="Replace an existing run instead of moving it aside.")
@click.option("--title", metavar="TEXT", help="For the film.")
def import_checkpoints(
    checkpoints: tuple[str, ...], metrics: str | None, output: Path, overwrite: bool, title: str | None
) -> None:
    """Make a run from the checkpoints of a training that has ended.

    \b
    Examples:
      netviz import checkpoints/*.pt --metrics metrics.csv
      netviz import trainer_output
    """
    run = netviz.from_checkpoints(checkpoints, path=output, metrics=metrics, title=title, overwrite=overwrite)
    steps = f"{counted(len(run.steps), 'checkpoint')}, from step {run.steps[0]:,} to {run.steps[-1]:,}"
    click.echo(f"Wrote {output} ({file_size(run.path.stat().st_size)}): {steps}")
