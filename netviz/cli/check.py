"""`netviz check`"""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

import netviz
from netviz.words import counted

if TYPE_CHECKING:
    from netviz.analysis.findings.checks import Diagnosis


@click.command()
@click.argument("path", metavar="RUN", type=Path)
@click.option("--json", "as_json", is_flag=True, help="Print the same as JSON.")
def check(path: Path, as_json: bool) -> None:
    """Say what went wrong in a training, the likely cause first.

    The exit status is 1 if anything is found.

    \b
    Example:
      netviz check run.npz
    """
    if as_json:
        result = netviz.check(path)
        click.echo(json.dumps(asdict(result), indent=2))
        raise SystemExit(int(bool(result.findings)))
    from netviz.analysis.findings.checks import CHECKS
    from netviz.wording.findings import reason

    found = echo_findings(path)
    made = counted(len(CHECKS) - len(found.skipped), "check")
    click.echo(f"{counted(len(found.symptoms), 'finding') if found.symptoms else 'Nothing found'} in {made}.")
    for key in dict.fromkeys(found.skipped.values()):
        kinds = [kind for kind, own in found.skipped.items() if own == key]
        click.echo(f"Not checked: {', '.join(kinds)}. {reason(key)}")
    raise SystemExit(int(bool(found.symptoms)))


def echo_findings(path: Path) -> Diagnosis:
    from netviz.analysis.findings.checks import diagnosis
    from netviz.wording.findings import finding_lines

    run = netviz.load(path)
    found = diagnosis(run)
    for symptom in found.symptoms:
        click.echo("\n".join(finding_lines(run, symptom)) + "\n")
    return found
