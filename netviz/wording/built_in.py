"""The words that `netviz record` has put into a run, in the reader's language. A user's own stay as typed."""

import re
from dataclasses import replace

from netviz.basics.messages import filled, translatable, translated
from netviz.runfile.run import Run

SETTINGS = (
    translatable("task"),
    translatable("data"),
    translatable("target"),
    translatable("ignore"),
    translatable("keep"),
    translatable("encoding"),
    translatable("samples"),
    translatable("noise"),
    translatable("holdout"),
    translatable("hidden"),
    translatable("dropout"),
    translatable("optimizer"),
    translatable("lr"),
    translatable("weight decay"),
    translatable("batch size"),
    translatable("steps"),
    translatable("every"),
    translatable("seed"),
    translatable("device"),
    translatable("betas"),
    translatable("schedule"),
    translatable("momentum"),
)
# These words mean something else in pictures, so a translation starts from the full name.
FULL_NAMES = {"activation": translatable("activation function"), "bits": translatable("number of bits")}
VALUES = (translatable("annealed"), translatable("constant"), translatable("momentum"))
# Recorded in English, with the values filled in.
PATTERNS = (
    translatable("Learning {bits}-bit addition"),
    translatable("Learning to predict {column}"),
    translatable("row {n}"),
    translatable("until solved, at most {steps}"),
)
_MATCHERS = {pattern: re.compile(re.sub(r"\{(\w+)\}", r"(?P<\1>.+)", pattern)) for pattern in PATTERNS}


def in_own_language(run: Run) -> Run:
    """A fresh view of the run, so that no title that was made in another language is kept."""
    header = run.header
    if header.is_built_in and header.probe:
        probe, is_table = header.probe, header.config["task"] == "table"
        if is_table:
            probe = replace(probe, example_names=tuple(map(_filled, probe.example_names or ())))
        elif probe.output_names:
            probe = replace(probe, output_names=tuple(map(translated, probe.output_names)))
        header = replace(header, title=header.title and translated(_filled(header.title)), probe=probe)
    return Run(run.path, header, run.tables, run.reload)


def setting_name(key: str) -> str:
    name = key.replace("_", " ")
    if (full := FULL_NAMES.get(name)) and translated(full) != full:
        return translated(full)
    return translated(name) if name in SETTINGS else name


def setting_value(text: str) -> str:
    return translated(text) if text in VALUES else _filled(text)


def _filled(recorded: str) -> str:
    for pattern, matcher in _MATCHERS.items():
        if match := matcher.fullmatch(recorded):
            return filled(pattern, **match.groupdict())
    return recorded
