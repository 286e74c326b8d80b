"""`netviz render`"""

from typing import Any

import click

import netviz
from netviz.cli.flags import checked, look_flags
from netviz.cli.shell import matching_files
from netviz.cli.start_up import skip_matplotlib_docstrings


@click.command()
@click.argument("runs", nargs=-1, required=True, metavar="RUN...")
@click.option(
    "-o",
    "--output",
    multiple=True,
    metavar="FILE",
    help="A .mp4, .gif, .png, .svg or .pdf, or frames such as frames/%04d.png. Repeatable.  "
    "[default: outputs/NAME.mp4 and outputs/NAME.gif]",
)
@look_flags()
def render(runs: tuple[str, ...], output: tuple[str, ...], **options: Any) -> None:
    """Turn a run into a film or a still, or compare up to four.

    \b
    Examples:
      netviz render run.npz
      netviz render run.npz -o slide.gif --theme light --max-file-size 2MB
      netviz render run.npz -o stages.pdf --at 0,500,last
      netviz render slow.npz fast.npz
    """
    options = checked(options)
    skip_matplotlib_docstrings()
    click.echo(netviz.render(matching_files(runs), output, **options))
