"""`netviz gradcheck`"""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

import netviz
from netviz.basics.messages import counted

if TYPE_CHECKING:
    from netviz.analysis.gradcheck import GradientCheck
    from netviz.runfile.run import Run


@click.command()
@click.argument("path", metavar="RUN", type=Path)
@click.option("--at", type=click.IntRange(min=0), metavar="STEP", help="[default: the first and the last]")
@click.option("--loss", metavar="NAME", help="mse, cross_entropy, ...  [default: the recorded loss]")
def gradcheck(path: Path, at: int | None, loss: str | None) -> None:
    """Check backpropagation against finite differences.

    For each layer this prints both gradients of the parameter on which they agree least, and their
    relative difference. The exit status is 1 if that is too large. If the run holds gradients that you
    derived by hand, it checks those instead, and names the layer where they go wrong.

    \b
    Example:
      netviz record --task chain
      netviz gradcheck run.npz --at 0
    """
    from netviz.analysis import gradcheck as analysis

    run = netviz.load(path)
    if run.header.derived_at is not None:
        return _check_derivation(run, loss)
    if "torch" not in run.header.versions and not run.header.model_class:
        raise click.ClickException(
            f"{path} holds none of your gradients, so your derivation cannot be checked. Record them with "
            "rec.step(gradients=...)."
        )
    steps = dict.fromkeys(run.steps[[0, -1]].tolist()) if at is None else [at]
    passed = True
    for step in steps:
        check = analysis.gradcheck(run, step, loss)
        click.echo("\n".join(_lines(check)))
        passed &= check.passed
    if not passed:
        raise click.ClickException("netviz's backpropagation and finite differences disagree.")
    click.echo("Backpropagation agrees with finite differences.")
    click.echo("These are netviz's own gradients at the run's weights, and not those that the training used.")
    return None


def _check_derivation(run: Run, name: str | None) -> None:
    from netviz.analysis.chain import loss_of
    from netviz.analysis.derivation import TOLERANCE, derivation

    if (loss := loss_of(run, name)) is None:
        raise click.ClickException(
            "The run does not say which loss the gradients are of. Name it with --loss."
        )
    found = derivation(run, loss)
    click.echo(
        f"Your gradients of step {found.step:,}, against those of the {loss.title} on "
        f"{counted(found.rows, 'example')}"
    )
    if found.decay:
        click.echo(f"  with the penalty ½·λ·Σw² that yours include, λ = {found.decay:.4g}")
    for title, errors in found.errors:
        verdicts = (
            f"{role} {'ok' if error <= TOLERANCE else f'off by {error:.1%}'}"
            for role, error in errors.items()
        )
        click.echo(f"  {title}: {', '.join(verdicts)}")
    if found.first_wrong == found.errors[-1][0]:
        raise click.ClickException(
            f"The derivation goes wrong in the output layer, {found.first_wrong}, or is of another loss or "
            "of other examples. To name those, write rec.step(gradients=..., batch=(x, y))."
        )
    if found.first_wrong:
        raise click.ClickException(
            f"The derivation goes wrong in {found.first_wrong}. The layers after it are right."
        )
    scaled = "" if abs(found.factor - 1) < TOLERANCE else f", but for a common factor of {found.factor:.4g}"
    click.echo(
        f"Your gradients are right{scaled}.{' They point downhill, so add them.' if found.factor < 0 else ''}"
    )


def _lines(result: GradientCheck) -> Iterator[str]:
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
