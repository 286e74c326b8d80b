"""`netviz info`"""

import json

import click

import netviz


@click.command()
@click.argument("run")
@click.option("--json", "as_json", is_flag=True, help="Print the same facts as JSON.")
def info(run: str, as_json: bool) -> None:
    """Say what a run holds.

    \b
    Example:
      netviz info run.npz
    """
    from netviz.cli.summary import summary, summary_text

    loaded = netviz.load(run)
    click.echo(json.dumps(summary(loaded), indent=2) if as_json else summary_text(loaded))
