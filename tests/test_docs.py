"""The examples of the manual and of --help, run one after the other as a reader would."""

import re
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from netviz.cli.main import main

DOCS = Path(__file__).parents[1] / "docs"
# The later pages go on from the model and the run of these.
FIRST = ("recording.md", "probe.md", "run-file.md")


@pytest.mark.filterwarnings("ignore", "error::RuntimeWarning")
def test_the_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    netviz_command("netviz record --task reverse -o reverse.npz")
    for page in dict.fromkeys([*FIRST, *sorted(page.name for page in DOCS.glob("*.md"))]):
        for example in re.findall(r"```python\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL):
            exec(compile(example, page, "exec"), names)
    assert names["history"].shape[1:] == (12, 2)
    assert {"lightning.npz", "gpt2.npz", "run.gif"} <= {file.name for file in tmp_path.iterdir()}


def netviz_command(line):
    result = CliRunner().invoke(main, shlex.split(line, comments=True)[1:])
    assert result.exit_code == 0, (line, result.output)
    return result.output


def test_the_course_can_be_taught_as_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    course = (DOCS / "lesson.md").read_text("utf-8")
    said = {line: netviz_command(line) for line in re.findall("^netviz .*", course, re.MULTILINE)}
    assert [line for line, output in said.items() if "Not solved" in output] == [
        "netviz record --task xor --hidden 0 -o one-neuron.npz"
    ]
    shown = set(re.findall(r"\(pictures/(.*?)\)", course))
    assert shown - {file.name for file in tmp_path.iterdir()} == {"forward-pass.png"}
    assert all((DOCS / "pictures" / name).exists() for name in shown)


def test_the_examples_of_record_succeed_and_those_of_explain_fit_its_default_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("record", "explain"):
        for line in re.findall(rf"^ +(netviz {name} .*)", main.commands[name].help, re.MULTILINE):
            if "--data" not in line:
                quickly = " --size 320x180 --duration 0.2" if name == "explain" else ""
                assert "Not " not in netviz_command(line + quickly)


def test_every_link_leads_somewhere():
    for page in [*DOCS.glob("*.md"), DOCS.parent / "README.md", DOCS.parent / "CHANGELOG.md"]:
        prose = re.sub("```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            if anchor:
                headings = re.findall("^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
                assert anchor in slugs, (page.name, path, anchor)
