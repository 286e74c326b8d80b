"""`netviz demo`"""

import click

import netviz
from netviz.cli.record import record
from netviz.options import FOLDER


@click.command()
def demo() -> None:
    """Train the adder and write its films and report into outputs/.

    \b
    Example:
      netviz demo
    """
    run = FOLDER / "adder.npz"
    click.get_current_context().invoke(record, output=run)
    click.echo(netviz.report(run, [run.with_suffix(suffix) for suffix in (".mp4", ".gif", ".html")]))
