"""Options as flags, and the shell commands that make a run or a report again."""

import os
import re
import shlex
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from glob import glob
from pathlib import Path
from typing import TYPE_CHECKING, Any

from netviz.basics.messages import tr
from netviz.options import Options
from netviz.tasks.options import RecordOptions

if TYPE_CHECKING:
    from netviz.runfile.run import Run


def quoted(word: str) -> str:
    """A word, quoted for this system's shells.

    cmd.exe keeps single quotes, and PowerShell splits at a bare comma.
    """
    if sys.platform != "win32":
        return shlex.quote(word)
    if re.fullmatch(r"[\w.:/\\+=-]+", word):
        return word
    return '"' + re.sub(r'(\\*)("|$)', lambda match: 2 * match[1] + 2 * match[2], word) + '"'


def command_line(words: Iterable[str]) -> str:
    return " ".join(map(quoted, words))


def matching_files(patterns: Iterable[str]) -> list[str]:
    """What a shell makes of `*.npz`, as those of Windows leave that to the program."""
    found = [(name, [] if os.path.exists(name) else sorted(glob(name))) for name in patterns]  # noqa: PTH207
    return [path for name, paths in found for path in paths or [name]]


def as_flag(name: str, value: object = None) -> str:
    flag = name.replace("_", "-")
    if value is None:
        return f"--{flag}"
    if value is False:
        return f"--no-{flag}"
    if isinstance(value, tuple):
        separator = "x" if name == "size" else ","
        nothing = "0" if name == "hidden" else "none"
        value = separator.join(map(str, value)) or nothing
    text = f"{value:.15g}" if isinstance(value, float) else str(value)
    return f"--{flag} {quoted(text)}"


def record_command(options: RecordOptions) -> str:
    task = {} if options.data else {"task": options.name}
    return " ".join(["netviz record", *_flags(options, task | {"seed": options.seed})])


def report_commands(
    runs: Sequence[Run],
    options: Options,
    suffix: str,
    template: Path | None = None,
    video: bool = False,
    slides: tuple[str, ...] = (),
) -> list[str]:
    """The commands that trained the runs, and then the one that writes this report."""
    runs = [seed for run in runs for seed in run.stands_for]
    names = [f"./{run.path.name}" if run.path.name.startswith("-") else run.path.name for run in runs]
    if len(set(names)) < len(runs):
        names = [str(run.path) for run in runs]
    lines = []
    for run, name in zip(runs, names, strict=True):
        unknown = tr(
            "# Train as before. The Recorder keeps a command if given {how}.", how='config={"command": ...}'
        )
        command = run.header.command or unknown
        lines.append(f"{command} -o {quoted(name)}" if command.startswith("netviz record") else command)
    if any(map(callable, (options.main, *(options.panels or ())))):
        return [
            *dict.fromkeys(lines),
            tr("# This report has a panel of its author's own, and was made in Python."),
        ]
    again = command_line(["netviz", "report", *names, "-o", f"report{suffix}"])
    deck = []
    if template:
        deck.append(as_flag("template", template.name))
    if video:
        deck.append("--video")
    if slides:
        deck.append(as_flag("slides", slides))
    return [*dict.fromkeys(lines), " ".join([again, *deck, *_flags(options, {})])]


def _flags(options: Any, always: Mapping[str, object]) -> list[str]:
    """The flags of the fields that are not at their defaults, and of those to give `always`."""
    values = vars(options) | dict(always)
    names = [f.name for f in fields(options) if f.name in always or values[f.name] != f.default]
    return [as_flag(name, values[name]) for name in names]
