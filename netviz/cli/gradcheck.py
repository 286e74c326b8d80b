"""`netviz gradcheck`"""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

import netviz
from netviz.words import counted

if TYPE_CHECKING:
    from netviz.analysis.gradcheck import GradientCheck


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
        click.echo("\n".join(_lines(check)))
        passed &= check.passed
    if not passed:
        raise click.ClickException("Backpropagation and finite differences disagree.")
    click.echo("Backpropagation agrees with finite differences.")


def _lines(result: "GradientCheck") -> Iterator[str]:
    width = max(len("layer"), *(len(name) for name, _ in result.layers))
    yield f"Step {result.step:,}, {result.loss.title}, {counted(result.rows, 'example')}"
    yield f"  {'layer':{width}}  parameters  backpropagation  finite differences  worst error"
    for name, check in result.layers:
        remarks = ["ok" if check.passed else "MISMATCH"]
        if check.checked < check.parameters:
            remarks.append(f"a random sample of {check.parameters:,}")
        if check.kinks:
            remarks.append(f"{check.kinks:,} passed over at a kink")
        yield (
            f"  {name:{width}}  {check.checked:10,}  {check.derived:15.8g}  {check.measured:18.8g}"
            f"  {check.error:11.1e}  {', '.join(remarks)}"
        )
