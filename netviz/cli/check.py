"""`netviz check`"""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

import netviz
from netviz.basics.messages import counted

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
        raise SystemExit(1 if result.findings else 0)
    from netviz.analysis.findings.checks import KINDS
    from netviz.wording.findings import reason

    found = echo_findings(path)
    made = counted(len(KINDS) - len(found.skipped), "check")
    click.echo(f"{counted(len(found.symptoms), 'finding') if found.symptoms else 'Nothing found'} in {made}.")
    for key in dict.fromkeys(found.skipped.values()):
        kinds = [kind for kind, own in found.skipped.items() if own == key]
        click.echo(f"Not checked: {', '.join(kinds)}. {reason(key)}")
    raise SystemExit(1 if found.symptoms else 0)


def echo_findings(path: Path) -> Diagnosis:
    from netviz.analysis.findings.checks import diagnosis
    from netviz.wording.findings import findings_text

    run = netviz.load(path)
    found = diagnosis(run)
    if found.symptoms:
        click.echo(findings_text(run, found.symptoms) + "\n")
    return found


def findings_of_script(path: Path, is_early: bool) -> str:
    """The findings for `netviz run` to print. At the script's first steps, only those that are certain."""
    from netviz.analysis.findings.checks import EARLY, KINDS, diagnosis
    from netviz.wording.findings import findings_text

    run = netviz.load(path)
    return findings_text(run, diagnosis(run, EARLY if is_early else KINDS.values()).symptoms)
