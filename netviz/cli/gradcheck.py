"""`netviz gradcheck`"""

from pathlib import Path

import click

import netviz


@click.command()
@click.argument("path", metavar="RUN", type=Path)
@click.option("--at", type=click.IntRange(min=0), metavar="STEP", help="[default: the first and the last]")
@click.option("--loss", metavar="NAME", help="mse, cross_entropy, ...  [default: the recorded loss]")
def gradcheck(path: Path, at: int | None, loss: str | None) -> None:
    """Check backpropagation against finite differences.

    For each layer this prints both gradients of the parameter on which they agree least, and their
    relative difference. The exit status is 1 if that is too large.

    \b
    Example:
      netviz record --task chain
      netviz gradcheck run.npz --at 0
    """
    from netviz.analysis import gradcheck as analysis

    run = netviz.load(path)
    steps = dict.fromkeys(run.steps[[0, -1]].tolist()) if at is None else [at]
    passed = True
    for step in steps:
        check = analysis.gradcheck(run, step, loss)
        click.echo("\n".join(check.lines()))
        passed &= check.passed
    if not passed:
        raise click.ClickException("Backpropagation and finite differences disagree.")
    click.echo("Backpropagation agrees with finite differences.")
