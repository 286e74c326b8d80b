"""Every Python example of the manual, run one after the other as a reader would. None is ever skipped."""

import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[1] / "docs"
# The later pages go on from the model and the run of these.
FIRST = ("recording.md", "probe.md", "run-file.md")


@pytest.mark.filterwarnings("ignore", "error::RuntimeWarning")
def test_the_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for page in dict.fromkeys([*FIRST, *sorted(page.name for page in DOCS.glob("*.md"))]):
        for example in re.findall(r"```python\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL):
            exec(compile(example, page, "exec"), names)
    assert names["history"].shape[1:] == (12, 2)
    assert {"lightning.npz", "gpt2.npz", "run.gif"} <= {file.name for file in tmp_path.iterdir()}
