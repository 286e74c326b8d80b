"""The examples in the docs, run one after the other as a reader would."""

import re
from importlib.util import find_spec
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.filterwarnings("ignore", "error::RuntimeWarning")
def test_the_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = "".join((DOCS / page).read_text("utf-8") for page in ("recording.md", "probe.md", "run-file.md"))
    names = {}
    for example in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        if all(map(find_spec, re.findall(r"^import (\w+)", example, re.MULTILINE))):
            exec(example, names)
    assert names["history"].shape[1:] == (12, 2)
