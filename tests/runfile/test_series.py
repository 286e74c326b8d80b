"""A series that is only declared is validated, thinned and resumed like the built-in ones."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from netviz import NetvizError, load
from netviz.runfile.series import STEPS, Series, StepAxis
from netviz.runfile.writing import resuming, schedule
from netviz.runfile.writing.records import Record
from netviz.runfile.writing.writer import write_run
from tests.runfile.released import record as released
from tests.runfile.sample import HEADER, contents
from tests.runfile.test_journal import snapshot
from tests.runs import declared

WARMTH = Series("warmth", STEPS, "reals")
NOTE_STEPS = StepAxis("notes/steps", budget=10 * (100 + 8), logged=True)
NOTES = Series("notes/text", NOTE_STEPS, "text")
RELEASED = Path(released.__file__).parent


def note(step):
    return Record({NOTE_STEPS: np.array([step]), NOTES: np.full((1, 100), step, np.uint8)})


@pytest.fixture
def path(tmp_path):
    with write_run(tmp_path / "run.npz", HEADER) as writer:
        for step in range(43):
            own = {WARMTH: np.full((1, 2), float(step))} if step % 5 > 1 else {}
            writer.write(Record(declared(snapshot(step)) | own))
            writer.write(note(42 - step))
    return tmp_path / "run.npz"


def test_a_series_has_a_row_for_each_step_of_its_axis_however_it_is_thinned(monkeypatch, request):
    monkeypatch.setattr(schedule, "MOST_SNAPSHOTS", 20)
    run = load(request.getfixturevalue("path"))
    assert len(run.steps) == 20 and {s.name: s.shape for s in run.header.series}["warmth"] == (2,)
    np.testing.assert_equal(run.tables["warmth"][:, 0], np.where(run.steps % 5 > 1, run.steps, np.nan))
    steps = run.tables["notes/steps"].read()
    assert (len(steps), steps[0], steps[-1]) == (10, 0, 42)
    assert (run.tables["notes/text"].read() == steps[:, None]).all()


@pytest.mark.parametrize(
    ("tables", "cause"),
    [
        ({"warmth": np.ones((20, 2))}, r"warmth should have the shape \(43, 2\)"),
        ({"warmth": np.ones((43, 3))}, "warmth should have the shape"),
        ({"warmth": np.ones((43, 2), int)}, "warmth holds int64"),
        ({"notes/steps": np.arange(10)[::-1]}, "out of order"),
        ({"warmth": None}, "warmth is missing"),
        ({"stray": np.ones(3)}, "does not declare stray"),
    ],
)
def test_a_table_that_is_not_as_declared_is_refused(path, tables, cause):
    with np.load(path) as arrays:
        changed = {name: table for name, table in (dict(arrays) | tables).items() if table is not None}
    np.savez(path, **changed)
    with pytest.raises(NetvizError, match=cause):
        load(path)


def model_at(run, step):
    model = released.network()
    model.load_state_dict({name: torch.tensor(p.values[step]) for name, p in run.parameters.items()})
    return model


@pytest.mark.parametrize("name", ["finished1", "killed1", "finished2", "killed2"])
def test_a_released_run_opens_whole_and_resumes(tmp_path, monkeypatch, name):
    for file in RELEASED.glob(f"{name}.*"):
        shutil.copy(file, tmp_path)
    old, path = load(RELEASED / f"{name}.npz"), tmp_path / f"{name}.npz"
    assert (old.header.version, old.steps.tolist()) == (int(name[-1]), list(range(13)))
    monkeypatch.setattr(released, "X", torch.tensor(old.probe.inputs.read()))  # sines differ by system
    released.train(path, model_at(old, 8), 7, start_step=8).close()
    released.train(tmp_path / "whole.npz", model_at(old, 0), 15).close()
    resumed, whole = load(path), load(tmp_path / "whole.npz")
    assert resumed.steps.tolist() == resumed.probe.steps.tolist() == list(range(16))
    assert np.array_equal(resumed.values[:9], old.values[:9])
    np.testing.assert_allclose(resumed.values, whole.values, atol=1e-5)
    np.testing.assert_allclose(resumed.probe.outputs, whole.probe.outputs, atol=1e-5)
    for metric in ("loss", "val_loss", "val_accuracy"):
        np.testing.assert_allclose(resumed.metrics[metric].values, whole.metrics[metric].values, atol=1e-5)
    assert contents(load(tmp_path / f"{name}-1.npz")).keys() == contents(old).keys()


def test_resuming_keeps_series_that_the_recorder_knows_nothing_of(tmp_path, monkeypatch):
    old, path = load(RELEASED / "finished2.npz"), tmp_path / "run.npz"
    with write_run(path, old.header) as writer:
        for record in resuming.rows_before(old, STEPS, 13):
            writer.write(Record(record.tables | {WARMTH: np.ones((1, 2))}))
        for step in (3, 8, 9):
            writer.write(note(step))
    monkeypatch.setattr(released, "X", torch.tensor(old.probe.inputs.read()))
    released.train(path, model_at(old, 8), 2, start_step=8).close()
    run = load(path)
    assert np.isnan(run.tables["warmth"][:, 0]).tolist() == [False] * 8 + [True] * 3
    assert run.tables["notes/text"][:, 0].tolist() == [3, 8]
