"""Each example's history, held against the loop's own numbers."""

import csv
import sys
from collections import defaultdict

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, Dataset, Subset, TensorDataset

import netviz
from netviz.analysis.verdict import mistakes
from netviz.cli.main import main
from netviz.maths.margins import EASY, NEVER_LEARNT, UNCERTAIN, Histories
from netviz.recording.examples import followed
from tests.pictures import faults, words

CHANGED = [7, 31, 58]


class Squares(Dataset):
    """Images with noise that is new at each reading. A bright row tells the class."""

    classes = ("=low", "middle", "high")

    def __init__(self):
        self.truth = torch.arange(120) % 3
        self.labels = self.truth.clone()
        self.labels[[*CHANGED, 100]] = (self.labels[[*CHANGED, 100]] + 1) % 3

    def __len__(self):
        return 120

    def __getitem__(self, row):
        image = torch.randn(1, 6, 6) / 10
        image[0, 2 * self.truth[row]] += 1
        return image, self.labels[row], row


def train(path, data, held_out=(), epochs=6, **keywords):
    """Returns each row's margins as the loop saw them."""
    torch.manual_seed(0)
    model, seen = nn.Sequential(nn.Flatten(), nn.Linear(36, 3)), defaultdict(list)
    optimizer = torch.optim.SGD(model.parameters(), 0.2)

    def loss(x, y, rows):
        scores = model(x)
        for row, own, label in zip(rows.tolist(), scores.tolist(), y.tolist(), strict=True):
            seen[row].append(own.pop(label) - max(own))
        return F.cross_entropy(scores, y)

    with netviz.Recorder(model, path=path, overwrite=True, **keywords):
        for _ in range(epochs):
            for batch in data() if callable(data) else data:
                optimizer.zero_grad()
                loss(*batch).backward()
                optimizer.step()
            with torch.no_grad():
                for batch in held_out:
                    loss(*batch)
    return seen


def assert_as_seen(path, seen):
    table = netviz.examples(path)
    assert sorted(table.row) == sorted(seen) and (np.diff(table.margin) >= 0).all()
    for example in table:
        right = np.array(seen[example.row]) > 0
        assert example.margin == pytest.approx(np.mean(seen[example.row]), abs=1e-4)
        assert example.forgotten == (right[:-1] & ~right[1:]).sum() and (example.learnt >= 0) == right.any()
    return table


def loaders(**options):
    data = Squares()
    return DataLoader(Subset(data, range(89, -1, -1)), 8, True, **options), DataLoader(
        Subset(data, range(90, 120)), 8, True
    )


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.npz"


@pytest.mark.filterwarnings("ignore:This (process|DataLoader)")
@pytest.mark.parametrize(
    "options",
    [
        {},
        pytest.param(
            {"num_workers": 2, "multiprocessing_context": "fork", "persistent_workers": True},
            marks=[
                pytest.mark.cpu_only("forks"),
                pytest.mark.skipif(sys.platform == "win32", reason="forks"),
            ],
        ),
    ],
)
def test_with_shuffling_augmentation_subsets_and_workers(path, options):
    table = assert_as_seen(path, train(path, *loaders(**options), epochs=30))
    assert {(each.set, each.row) for each in table[:4]} == {
        ("held-out", 100),
        *(("train", n) for n in CHANGED),
    }
    assert all(each.answer == Squares.classes[each.row % 3] != each.label for each in table[:4])
    assert [miss.row for miss in netviz.load(path).header.tallies[0].misses] == [100]


@pytest.mark.parametrize("size", [16, 120])
def test_without_a_loader_the_rows_are_those_of_the_script_s_tensor(path, size):
    x, y, rows = next(iter(DataLoader(Squares(), 120)))
    seen = train(
        path, lambda: ((x[some], y[some], rows[some]) for some in torch.randperm(120).split(size)), epochs=6
    )
    assert set(assert_as_seen(path, seen)[:4].row) == {*CHANGED, 100}


def test_rows_whose_order_is_changed_in_the_batch_are_not_followed(path):
    train(path, *loaders(collate_fn=lambda items: torch.utils.data.default_collate(items[::-1]))[:1])
    with pytest.raises(netviz.NetvizError, match="follows no examples"):
        netviz.examples(path)


def test_past_the_limit_a_sample_is_followed(path, monkeypatch):
    monkeypatch.setattr(followed, "MOST_FOLLOWED", 50)
    with pytest.warns(RuntimeWarning, match="one example in 4"):
        seen = train(path, loaders()[0])
    assert_as_seen(path, {row: own for row, own in seen.items() if row % 4 == 0})


@pytest.mark.parametrize("has_loader", [True, False])
def test_past_the_limit_a_held_out_set_is_sampled_to_its_end(path, monkeypatch, has_loader):
    monkeypatch.setattr(followed, "MOST_FOLLOWED", 50)
    trained, held_out = DataLoader(TensorDataset(*next(iter(loaders()[0]))), 4), DataLoader(Squares(), 8)
    with pytest.warns(RuntimeWarning, match="one example in 4"):
        train(path, trained, held_out if has_loader else list(held_out))
    table = netviz.examples(path)
    assert sorted(table.row[table.set == "held-out"]) == list(range(0, 120, 4))


def test_a_row_s_index_may_need_more_than_32_bits():
    vast, one = followed.Followed(2**33, None, True), np.ones(1, int)
    vast.add(one, one * 2**32, one, one, one)
    assert vast.columns(is_trained=True)["rows"].tolist() == [2**32]


def test_a_single_bit_is_two_classes(path):
    x = torch.randn(64, 2)
    model, y = nn.Sequential(nn.Linear(2, 1), nn.Sigmoid()), (x[:, :1] > 0).float()
    with netviz.Recorder(model, path=path):
        for inputs, targets in DataLoader(TensorDataset(x, y), 16, True):
            F.binary_cross_entropy(model(inputs), targets).backward()
            torch.optim.SGD(model.parameters(), 0).step()
    table = np.sort(netviz.examples(path), order="row")
    np.testing.assert_allclose(table["margin"], (model[0](x) * (2 * y - 1)).detach().cpu().ravel(), atol=1e-4)


@pytest.mark.cpu_only("records nothing new")
def test_the_command_the_table_the_panel_and_the_page(path, tmp_path):
    train(path, *loaders())
    said = CliRunner().invoke(main, ["examples", str(path), "-o", str(tmp_path / "a.csv")]).output
    rows = list(csv.DictReader((tmp_path / "a.csv").read_text("utf-8").splitlines()))
    assert list(rows[0]) == ["set", "row", "label", "answer", "margin", "forgotten"] and len(rows) == 120
    assert {row["label"] for row in rows} == {"'=low", "middle", "high"} and "20 of 120 examples" in said
    figure = netviz.figure(path, main="examples")
    assert faults(figure) == [] and {"label high", "answer middle"} <= set(words(figure))
    assert netviz.load(path).tables["examples/0/pictures"].row_shape == (6, 6, 1)

    train(other := tmp_path / "other.npz", *loaders(), epochs=1)
    apart, one, two = netviz.examples(path, other), netviz.examples(path), netviz.examples(other)
    answers = [dict(zip(table.row, table.answer, strict=True)) for table in (one, two)]
    assert set(apart.row) == {row for row in answers[0] if answers[0][row] != answers[1][row]} != set()


def test_a_probe_s_examples_are_ranked_and_its_held_out_mistakes_come_first(path):
    x, y, _ = next(iter(DataLoader(Squares(), 120)))
    train(path, loaders()[0], probe=netviz.Probe(x, y, held_out=np.arange(120) >= 90), listen=False)
    assert set(netviz.examples(path)[:4].row) == {*CHANGED, 100}
    assert [mistake.row for mistake in mistakes(netviz.load(path).probe, 1)] == [100]


@pytest.mark.parametrize(
    ("answers", "group"),
    [
        ("+-++++++", EASY),
        ("--++++++", EASY),
        ("+++++-++", UNCERTAIN),
        ("+++++++-", UNCERTAIN),
        ("--------", NEVER_LEARNT),
    ],
)
def test_an_early_mistake_does_not_make_an_example_uncertain_for_good(answers, group):
    histories, zeros = Histories(1), np.zeros(len(answers), int)
    margins = np.array([1 if answer == "+" else -1 for answer in answers])
    histories.add(np.arange(len(answers)) + 1, zeros, zeros, margins, zeros + 1)
    assert histories.groups().tolist() == [group]


def test_histories_are_the_same_in_one_piece_as_pass_by_pass():
    random = np.random.default_rng(0)
    rows = random.integers(9, size=300)
    columns = np.arange(300), rows, rows % 3, random.normal(size=300), random.integers(3, 9, 300)
    whole, single = Histories(10), Histories(10)
    whole.add(*columns)
    for n in range(300):
        single.add(*(column[n : n + 1] for column in columns))
    for name, column in whole.columns(is_trained=True).items():
        np.testing.assert_allclose(column, single.columns(is_trained=True)[name], atol=1e-5)
    assert whole.groups().tolist() == single.groups().tolist()
