"""The public functions as an editor and a Python caller meet them."""

import inspect
import re
from dataclasses import fields

import pytest
from click.testing import CliRunner

import netviz
from netviz.cli.main import main
from netviz.options import Options
from tests.runs import drifting


@pytest.mark.parametrize("name", ["render", "figure", "report", "explain"])
def test_keywords_are_typed_documented_and_the_same_as_the_flags(name):
    function = getattr(netviz, name)
    keywords = {n: p for n, p in inspect.signature(function).parameters.items() if p.kind > p.VAR_POSITIONAL}
    flags = {flag.name for flag in main.commands.get(name, main.commands["render"]).params}
    assert keywords.keys() == flags - {"run", "runs", "output"}
    defaults = {field.name: field.default for field in fields(Options)}
    for key, parameter in keywords.items():
        assert parameter.annotation is not parameter.empty
        assert re.search(rf"`{key}`|\b{key}:", function.__doc__), key
        assert parameter.default in (defaults.get(key, False), None)


@pytest.mark.parametrize(
    ("keywords", "flags", "name"),
    [
        ({"max_units": 0}, ["--max-units", "0"], "max_units"),
        ({"at": 999}, ["--at", "999"], "at"),
        ({"nodes": "activations"}, ["--nodes", "activations"], "nodes"),
    ],
)
def test_an_error_names_the_keyword_in_python_and_the_flag_in_the_shell(tmp_path, keywords, flags, name):
    run = drifting(tmp_path / "r.npz")
    output = CliRunner().invoke(main, ["render", str(run.path), "-o", str(tmp_path / "a.png"), *flags]).output
    assert flags[0] in output and "`" not in output
    with pytest.raises(netviz.NetvizError, match=f"`{name}") as caught:
        netviz.render(run, tmp_path / "a.png", **keywords)
    assert "--" not in str(caught.value)
