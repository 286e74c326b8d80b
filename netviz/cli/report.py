"""`netviz report`"""

from typing import Any

import click

import netviz
from netviz.cli.flags import checked, deck_flags, look_flags
from netviz.cli.shell import matching_files
from netviz.cli.start_up import skip_matplotlib_docstrings


@click.command()
@click.argument("runs", nargs=-1, required=True, metavar="RUN...")
@click.option(
    "-o",
    "--output",
    multiple=True,
    metavar="FILE",
    help="A .html page or a .pptx deck; beside a page, a .mp4 or .gif keeps its film. Repeatable. "
    "An existing deck is moved aside.  [default: outputs/NAME.html]",
)
@deck_flags
@look_flags(without=("max_file_size", "bare"))
def report(
    runs: tuple[str, ...],
    output: tuple[str, ...],
    slides: str | None,
    template: str | None,
    video: bool,
    **options: Any,
) -> None:
    """Write an offline HTML report or a PowerPoint deck.

    A deck's slides are film, early-late, curves, findings and verdict.

    \b
    Examples:
      netviz report run.npz
      netviz report run.npz -o talk.pptx --theme light
      netviz report run.npz -o talk.pptx --template faculty.pptx --video
      netviz report run.npz -o talk.pptx --slides film,curves
      netviz report slow.npz fast.npz
    """
    options = checked(options)
    skip_matplotlib_docstrings()
    click.echo(
        netviz.report(matching_files(runs), output, slides=slides, template=template, video=video, **options)
    )
