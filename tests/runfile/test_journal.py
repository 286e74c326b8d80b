"""A journal gives its whole records, whatever has happened to it."""

import random
from pathlib import Path

import numpy as np
import pytest

from netviz import NetvizError, load
from netviz.runfile.draft import FIRST_ROW, save
from netviz.runfile.journal import Journal
from netviz.runfile.paths import files_of
from tests.runfile.sample import HEADER, TABLES


def snapshot(step):
    names = ("snapshots", "has_gradient", "statistics")
    return {"steps": np.array([step])} | {name: np.full_like(TABLES[name][:1], step) for name in names}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.npz"


@pytest.fixture
def journal(path):
    journal = Journal(files_of(path))
    journal.write("append", snapshot(0), HEADER)
    yield journal
    journal.close()


def steps(path):
    run = load(path)
    assert (run.tables["values"].read() == run.steps[:, None]).all()
    return run.steps.tolist()


def test_only_the_latest_provisional_snapshot_counts_and_only_while_it_is_the_last(path, journal):
    for step in (1, 2):
        journal.write("provisional", snapshot(step))
    early, size = load(path), journal.size
    for step in (3, 4, 5):
        journal.write("provisional", snapshot(step))
    assert (steps(path), journal.size) == ([0, 5], size)
    assert early.tables["values"][-1][0] == 2
    journal.write("append", snapshot(6))
    assert steps(path) == [0, 6]


def test_a_torn_provisional_snapshot_falls_back_on_the_one_before(path, journal):
    for step in (1, 2):
        journal.write("provisional", snapshot(step))
    end = files_of(path).journal.stat().st_size
    journal.write("append", {"metrics/0/steps": np.array([2]), "metrics/0/values": np.array([1.0])})
    with files_of(path).journal.open("r+b") as file:
        file.seek(end - 20)
        file.write(b"torn")
    assert (steps(path), list(load(path).metrics)) == ([0, 1], ["loss"])


@pytest.mark.parametrize(("which", "first"), [("journal", 0), ("draft", FIRST_ROW)])
def test_any_cut_or_damage_gives_the_records_before_it_and_changes_nothing(path, journal, which, first):
    file = getattr(files_of(path), which)
    ends = [file.stat().st_size]
    for step in range(1, 6):
        journal.write("append", snapshot(step))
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


def test_a_killed_run_opens_by_any_of_its_names_but_needs_both_files(path, journal):
    assert [steps(name) for name in files_of(path)] == [[0]] * 3
    journal.close()
    files_of(path).draft.unlink()
    with pytest.raises(NetvizError, match="draft file of the same name, which is missing"):
        load(path)


def test_a_draft_that_was_finished_and_not_yet_renamed_still_serves_its_journal(path, journal):
    journal.draft.finish(HEADER, snapshot(0))
    assert steps(path) == [0]
    save(path, HEADER, snapshot(0))
    assert path.read_bytes() == files_of(path).draft.read_bytes()


def test_a_journal_of_version_1_opens():
    run = load(Path(__file__).with_name("killed1.npz"))
    assert (run.header.version, run.steps.tolist()) == (1, list(range(10)))
    assert run.layers[0].weight.shape == (10, 2, 4)
