"""netviz in a real Jupyter kernel."""

import base64
import json
import re
from io import BytesIO
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pytest

import netviz
from tests.pictures import mp4_frames

manager = pytest.importorskip("jupyter_client.manager")
pytest.importorskip("ipykernel")

TRAIN = """
model = torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.Tanh(), torch.nn.Linear(3, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
rec = netviz.Recorder(model, optimizer, path="{path}", every=1)
for step in range(6):
    optimizer.zero_grad()
    loss = model(torch.ones(4, 2)).square().mean()
    loss.backward()
    optimizer.step()
    rec.log(loss=loss)
    if step == stop_at:
        print("waiting", flush=True)
        time.sleep(60)
rec.close()
"""
QUICK = "size='320x180', duration=0.2"


class Notebook:
    def __init__(self, folder):
        self.folder = folder
        self.kernel, self.client = manager.start_new_kernel(cwd=folder)

    def run(self, code, error=None):
        """What the cell shows. It is interrupted, as by the stop button, if it prints "waiting"."""
        shown = []

        def note(message):
            if message["msg_type"] in ("display_data", "update_display_data", "execute_result"):
                shown.append(message["content"]["data"] | {"type": message["msg_type"]})
            elif message["msg_type"] == "stream" and message["content"]["text"].startswith("waiting"):
                self.kernel.interrupt_kernel()

        reply = self.client.execute_interactive(code, output_hook=note, stop_on_error=False, timeout=120)
        assert reply["content"].get("ename") == error, "\n".join(reply["content"].get("traceback", []))
        return shown


@pytest.fixture(scope="module")
def notebook(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for variable in ("IPYTHONDIR", "JUPYTER_DATA_DIR"):  # not the user's own start-up files or kernels
            patch.setenv(variable, str(tmp_path_factory.mktemp("jupyter")))
        patch.delenv("MPLBACKEND", raising=False)
        notebook = Notebook(tmp_path_factory.mktemp("notebook"))
    try:
        notebook.run("import time, torch, netviz\nstop_at = None" + TRAIN.format(path="run.npz"))
        yield notebook
    finally:
        notebook.client.stop_channels()
        notebook.kernel.shutdown_kernel(now=True)


def test_a_film_plays_inline_each_time_its_cell_runs(notebook):
    for _ in range(2):
        (shown,) = notebook.run(f"netviz.render('run.npz', {QUICK})")
        film = re.fullmatch(r'<video [^>]*src="data:video/mp4;base64,([^"]+)"></video>', shown["text/html"])[
            1
        ]
        frames = mp4_frames(BytesIO(base64.b64decode(film)))
        assert np.shape(frames) == (5, 180, 320, 3)
        assert np.abs(iio.imread(base64.b64decode(shown["image/png"])) - frames[-1]).mean() < 1


def test_a_run_prints_as_a_short_summary(notebook):
    (shown,) = notebook.run("netviz.load('run.npz')")
    assert "7 snapshots to step 6" in shown["text/plain"]
    assert len(shown["text/plain"]) < 200


def test_a_figure_shows_once_with_or_without_pyplot(notebook):
    for setup in ("assert 'matplotlib.pyplot' not in __import__('sys').modules", "%matplotlib inline"):
        notebook.run(setup)
        (shown,) = notebook.run("netviz.figure('run.npz', size='640x360')")
        assert iio.imread(base64.b64decode(shown["image/png"])).shape[1] > 500


def test_a_recording_cell_runs_again_even_after_an_interruption(notebook):
    cell = TRAIN.format(path="again.npz")
    notebook.run("stop_at = 2" + cell, error="KeyboardInterrupt")
    notebook.run(f"netviz.render('again.npz', 'so-far.gif', {QUICK})")
    for _ in range(2):
        notebook.run("stop_at = None" + cell)
    runs = [netviz.load(notebook.folder / f"{name}.npz") for name in ("again-1", "again-2", "again")]
    assert [(run.steps[-1], run.header.state) for run in runs] == [
        (3, "interrupted"),
        (6, "finished"),
        (6, "finished"),
    ]


def test_pyplot_and_rcparams_stay_as_they_were(notebook):
    (shown,) = notebook.run(f"""
import matplotlib.pyplot as plt
plt.rcParams.update({{"font.size": 31, "savefig.bbox": "tight", "axes.facecolor": "red"}})
plt.plot([1, 2])
state = lambda: (dict(plt.rcParams), plt.get_fignums(), plt.gcf(), plt.gca(), plt.get_backend())
before = state()
netviz.render('run.npz', ['a.gif', 'a.png', 'a.svg'], {QUICK})
netviz.figure('run.npz')
netviz.report('run.npz', ['a.html', 'a.pptx'], {QUICK})
assert state() == before
""")
    assert "1 Axes" in shown["text/plain"]
    assert iio.imread(notebook.folder / "a.png").shape[:2] == (180, 320)


def test_a_live_picture_is_replaced_in_place_and_ends_on_the_last_step(notebook):
    cell = TRAIN.format(path="live.npz").replace("every=1", "every=1, live=True")
    pause = "rec.log(loss=loss)\n    while step == 2 and not drawn: time.sleep(0.1)"
    watch = "drawn = []\nupdate = rec._live._output.update\n"
    watch += "rec._live._output.update = lambda *a, **k: drawn.append(update(*a, **k))\nfor step"
    shown = notebook.run(
        "stop_at = None" + cell.replace("rec.log(loss=loss)", pause).replace("for step", watch)
    )
    assert [each["type"] for each in shown] == ["display_data", *["update_display_data"] * (len(shown) - 1)]
    first, *_, last = (base64.b64decode(each["image/png"]) for each in shown[1:])
    netviz.render(notebook.folder / "live.npz", end := notebook.folder / "end.png")
    assert first != last == end.read_bytes()


def test_the_example_notebook_runs_and_its_network_learns(notebook):
    cells = json.loads((Path(__file__).parents[1] / "examples/notebook.ipynb").read_text("utf-8"))["cells"]
    shown = [notebook.run("".join(cell["source"])) for cell in cells if cell["cell_type"] == "code"]
    live, film, still, findings = (outputs[-1] for outputs in shown[1:])
    assert "image/png" in live and "<video" in film["text/html"] and "image/png" in still
    assert findings["text/plain"] == "[]"
    assert netviz.load(notebook.folder / "run.npz").metrics["val_accuracy"].values[-1] > 0.9
