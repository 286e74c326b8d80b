"""A journal gives its whole records, whatever has happened to it."""

import random
import shutil
from pathlib import Path

import numpy as np
import pytest

from netviz import NetvizError, load
from netviz.runfile.header import MetricInfo
from netviz.runfile.journal import FIRST_ROW
from netviz.runfile.paths import files_of
from netviz.runfile.table import OpenFile
from netviz.runfile.writing.lock import RunLock
from netviz.runfile.writing.records import Record
from netviz.runfile.writing.writer import RunWriter, write_run
from tests.runfile.sample import HEADER, TABLES, contents
from tests.runs import declared


def snapshot(step):
    names = ("snapshots", "has_gradient", "statistics")
    return {"steps": np.array([step])} | {name: np.full_like(TABLES[name][:1], step) for name in names}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.npz"


@pytest.fixture
def writer(path):
    writer = RunWriter(lock := RunLock(path), HEADER)
    write(writer, "append", snapshot(0))
    yield writer
    writer.abandon()
    lock.close()


def write(writer, mode, tables, **rest):
    writer.write(Record(declared(tables), mode=mode, **rest))
    writer.flush()


def steps(path):
    run = load(path)
    assert (run.tables["values"].read() == run.steps[:, None]).all()
    return run.steps.tolist()


def test_only_the_latest_provisional_snapshot_counts_and_only_while_it_is_the_last(path, writer):
    for step in (1, 2):
        write(writer, "provisional", snapshot(step))
    early, size = load(path), writer.journal.size
    for step in (3, 4, 5):
        write(writer, "provisional", snapshot(step))
    assert (steps(path), writer.journal.size) == ([0, 5], size)
    assert early.tables["values"][-1][0] == 2
    write(writer, "append", snapshot(6))
    assert steps(path) == [0, 6]


def test_a_torn_provisional_snapshot_falls_back_on_the_one_before(path, writer):
    for step in (1, 2):
        write(writer, "provisional", snapshot(step))
    end = files_of(path).journal.stat().st_size
    write(writer, "append", {}, metrics={MetricInfo("loss"): (np.array([2]), np.array([1.0]))})
    with files_of(path).journal.open("r+b") as file:
        file.seek(end - 20)
        file.write(b"torn")
    assert (steps(path), list(load(path).metrics)) == ([0, 1], ["loss"])


@pytest.mark.parametrize(("which", "first"), [("journal", 0), ("draft", FIRST_ROW)])
def test_any_cut_or_damage_gives_the_records_before_it_and_changes_nothing(path, writer, which, first):
    file = getattr(files_of(path), which)
    ends = [file.stat().st_size]
    for step in range(1, 6):
        write(writer, "append", snapshot(step))
        ends.append(file.stat().st_size)
    whole, chance = file.read_bytes(), random.Random(0)
    for _ in range(300):
        place = chance.randrange(first, len(whole))
        rest = chance.choice((b"", bytes([whole[place] ^ 1 << chance.randrange(8)]) + whole[place + 1 :]))
        file.write_bytes(whole[:place] + rest)
        if count := sum(end <= place for end in ends):
            assert steps(path) == list(range(count))
        else:
            with pytest.raises(NetvizError):
                load(path)
        assert file.read_bytes() == whole[:place] + rest


def test_a_killed_run_opens_by_any_of_its_names_but_needs_both_files(path, writer):
    assert [steps(name) for name in files_of(path)] == [[0]] * 3
    writer.journal.close()
    files_of(path).draft.unlink()
    with pytest.raises(NetvizError, match="draft file of the same name, which is missing"):
        load(path)


def test_a_draft_that_was_finished_and_not_yet_renamed_still_serves_its_journal(path, writer):
    writer.journal.draft.finish(writer.header, snapshot(0))
    assert steps(path) == [0]
    assert steps(shutil.copy(files_of(path).draft, path.with_name("copy.npz"))) == [0]


def test_a_journal_of_version_1_opens():
    run = load(Path(__file__).with_name("killed1.npz"))
    assert (run.header.version, run.steps.tolist()) == (1, list(range(10)))
    assert run.layers[0].weight.shape == (10, 2, 4)


def test_a_live_run_is_read_further_without_reading_it_again(path, writer, monkeypatch):
    for step in range(1, 200):
        writer.write(Record(declared(snapshot(step)), {MetricInfo("loss"): (np.array([step]), np.ones(1))}))
    write(writer, "provisional", snapshot(200))
    early, sizes, read = load(path), [], OpenFile.read
    for step in (201, 202):
        write(writer, "provisional", snapshot(step))

    def counted(file, offset, size):
        sizes.append(size if file.name != "memory" else 0)
        return read(file, offset, size)

    with monkeypatch.context() as patch:
        patch.setattr(OpenFile, "read", counted)
        later = early.reload()
    assert sum(sizes) < 2000 < writer.journal.size / 10
    assert (early.steps[-1], early.values[-1][0], later.steps[-1]) == (200, 200, 202)
    write(writer, "append", snapshot(203), metrics={MetricInfo("loss"): (np.array([0]), np.zeros(1))})
    assert contents(later.reload()) == contents(load(path))
    assert later.reload().metrics["loss"].steps[:2].tolist() == [0, 1]


def test_reloading_follows_a_run_to_its_end_and_to_its_successor(path):
    with write_run(path, HEADER) as writer:
        write(writer, "append", snapshot(0))
        run = load(path)
        write(writer, "append", snapshot(1))
    assert (run.reload().header.state, run.reload().steps.tolist()) == ("finished", [0, 1])
    with write_run(path, HEADER) as writer:
        write(writer, "append", snapshot(7))
        assert run.reload().steps.tolist() == [7]
