"""`netviz explain`"""

from typing import Any

import click

import netviz
from netviz.cli.flags import deck_flags, look_flags
from netviz.cli.start_up import skip_matplotlib_docstrings


@click.command()
@click.argument("run")
@click.option(
    "-o",
    "--output",
    multiple=True,
    metavar="FILE",
    help="A .mp4 or .gif, a .pptx or .pdf of all pages, or a .png or .svg of one. Repeatable.  "
    "[default: outputs/NAME-explain.mp4 and .gif]",
)
@click.option(
    "--example", metavar="NAME|INDEX", help="A probe example.  [default: the one with the largest loss]"
)
@click.option("--input", metavar="X[,X...]", help="Raw input values, instead of an example.")
@click.option("--expected", metavar="TARGET", help="The target for --input: values, bits or a class.")
@click.option("--at", metavar="STEP", help="Use the snapshot nearest to this step.  [default: last]")
@click.option("--loss", metavar="NAME", help="mse, cross_entropy, ...  [default: the recorded loss]")
@click.option(
    "--act",
    metavar="NAME",
    help="Only forward, backward, update or matrices; kernel, pooling or answer; or scores, softmax or mix.",
)
@click.option("--page", type=int, help="Only this page.")
@click.option("--duration", metavar="SECONDS", help="Length of the film.  [default: a few seconds a page]")
@deck_flags
@look_flags(
    "size", "fps", "theme", "palette", "text", "lang", "background", "title", "color_limit", "max_file_size"
)
def explain(run: str, output: tuple[str, ...], **options: Any) -> None:
    """Follow one example forward, back and through an update.

    Of a convolutional network it shows a kernel sliding, and of attention one query.
    A deck's slides go by the names of the acts, and by answer, loss and chain-rule.

    \b
    Examples, for the adder:
      netviz explain run.npz --example 3+5
      netviz explain run.npz --example 7+1 --at 200 --act backward -o chain-rule.pdf
      netviz explain run.npz --input 1,1,0,0,1,0,1,0 --expected 8
      netviz explain run.npz -o talk.pptx --text large
      netviz explain run.npz -o step.pptx --slides chain-rule,update
    """
    skip_matplotlib_docstrings()
    click.echo(netviz.explain(run, output, **options))
