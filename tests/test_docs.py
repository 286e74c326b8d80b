"""The examples of the manual and of --help, run one after the other as a reader would."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import netviz
from netviz.cli.main import main

DOCS = Path(__file__).parents[1] / "docs"
# These pages go on from the model and the run of the first example in recording.md.
CONTINUING = ("probe.md", "large-models.md", "run-file.md")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)


@pytest.mark.filterwarnings("ignore", "error::RuntimeWarning")
@pytest.mark.parametrize(
    "page", sorted(page.name for page in DOCS.glob("*.md") if blocks(page.name, "python"))
)
def test_a_pages_python_runs_in_an_empty_folder(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = blocks(page, "python")
    for line in re.findall("^netviz record .*", "".join(blocks(page, "sh")), re.MULTILINE):
        written = line.partition(" -o ")[2] or "run.npz"
        if any(f'"{written}"' in example for example in examples):
            netviz_command(line)
    if page in CONTINUING:
        examples.insert(0, blocks("recording.md", "python")[0])
    names = {}
    for example in examples:
        exec(compile(example, page, "exec"), names)


def test_the_readmes_script_gives_up_its_wrong_labels(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = DOCS.parent / "examples" / "train.py"
    subprocess.run([sys.executable, "-m", "netviz", "run", script], check=True, capture_output=True)
    assert not netviz.check("run.npz").findings
    assert {0, 1} <= set(netviz.examples("run.npz")["row"][:3])


def netviz_command(line):
    result = CliRunner().invoke(main, shlex.split(line, comments=True)[1:])
    # The manual only checks runs that have a fault.
    assert result.exit_code == (1 if line.startswith("netviz check") else 0), (line, result.output)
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
