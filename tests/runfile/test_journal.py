"""A journal gives its whole records, whatever has happened to it."""

import random

import numpy as np
import pytest

from netviz import NetvizError, load
from netviz.runfile.journal import Journal, journal_path
from tests.runfile.sample import HEADER, TABLES


def snapshot(step):
    names = ("values", "gradients", "has_gradient", "statistics")
    return {"steps": np.array([step])} | {name: np.full_like(TABLES[name][:1], step) for name in names}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.npz"


@pytest.fixture
def journal(path):
    journal = Journal(journal_path(path))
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
    end = journal.size
    journal.write("append", {"metrics/0/steps": np.array([2]), "metrics/0/values": np.array([1.0])})
    with journal_path(path).open("r+b") as file:
        file.seek(end - 20)
        file.write(b"torn")
    assert (steps(path), list(load(path).metrics)) == ([0, 1], ["loss"])


def test_any_cut_or_damage_gives_the_records_before_it_and_changes_nothing(path, journal):
    ends = [journal.size]
    for step in range(1, 6):
        journal.write("append", snapshot(step))
        ends.append(journal.size)
    whole, chance = journal_path(path).read_bytes(), random.Random(0)
    for _ in range(300):
        place = chance.randrange(len(whole))
        rest = chance.choice((b"", bytes([whole[place] ^ 1 << chance.randrange(8)]) + whole[place + 1 :]))
        damaged = path.with_name("damaged")
        damaged.write_bytes(whole[:place] + rest)
        if count := sum(end <= place for end in ends):
            assert steps(damaged) == list(range(count))
        else:
            with pytest.raises(NetvizError):
                load(damaged)
        assert damaged.read_bytes() == whole[:place] + rest
