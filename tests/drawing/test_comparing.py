"""Several runs: their names, their seeds, which did better, and a figure of them for a paper."""

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import netviz
from netviz.analysis.curves import charts
from netviz.analysis.settings import with_seeds_joined
from netviz.wording.comparison import comparison
from netviz.wording.runs import labels
from netviz.wording.verdict import caveats, summaries
from tests.pictures import faults, words
from tests.recording.zoo import record
from tests.runs import drifting

STEPS = np.arange(11) * 10


@pytest.fixture
def run(tmp_path):
    def make(arguments, accuracy=0.5, loss=0.1, steps=STEPS):
        metrics = {
            "loss": (steps, np.linspace(1, loss, len(steps))),
            "val_accuracy": (steps, np.linspace(0, accuracy, len(steps))),
        }
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.npz"
        return drifting(path, snapshots=len(steps), metrics=metrics, command=f"netviz run a.py {arguments}")

    return make


def test_seeds_become_a_mean_and_a_range(run):
    runs = [run(f"--seed {n} --out-dir r{n} --to runs/seed{n}", end) for n, end in enumerate([0.5, 0.6, 1])]
    [joined] = with_seeds_joined(runs)
    [curve] = charts([joined], ["accuracy"])[0].curves
    assert [line[-1] for line in (curve.line, *curve.band)] == pytest.approx([0.7, 0.5, 1])
    said = " ".join(words(netviz.figure(runs)))
    assert "70.0%" in said and "mean and range of 3 seeds" in said and "all but the curves: seed 0" in said
    assert vars(summaries([joined])[0].cells["Accuracy", True]) == {
        "value": "70.0%",
        "note": "50.0% to 100.0%",
    }


@pytest.mark.parametrize(
    "arguments",
    [
        ["--seed 1 --lr 0.1", "--seed 2 --lr 0.2"],
        ["--seed 1 --layers 1", "--seed 2 --layers 2"],
        ["--seed 1 --model v1", "--seed 2 --model v2"],
        ["--seed 1 --to seed1/v1", "--seed 2 --to seed2/v2"],
        ["seed=1 data=mnist", "seed=2 data=cifar"],
        ["--seed 1", "--seed 2 --augment"],
        ["--seed 1", "--seed 1"],
        ["", ""],
    ],
)
def test_runs_that_may_differ_in_more_are_not_averaged(run, arguments):
    assert not any(each.seeds for each in with_seeds_joined([run(own) for own in arguments]))


def test_a_short_seed_keeps_its_last_value_and_a_broken_one_is_not_hidden(run):
    [joined] = with_seeds_joined([run("--seed 1", loss=0.4, steps=STEPS[:5]), run("--seed 2", loss=0.2)])
    assert joined.steps[-1] == 100 and charts([joined])[0].curves[0].line[-1] == pytest.approx(0.3)
    [joined] = with_seeds_joined([run("--seed 1"), run("--seed 2", loss=np.nan)])
    [curve] = charts([joined])[0].curves
    assert np.isnan(curve.line[-1]) and curve.band[0][-1] == pytest.approx(0.1)
    assert any(note.startswith("With seed 2:") for note in caveats(summaries([joined])))


def test_twenty_seeds_are_the_most(run):
    runs = [run(f"--seed {n}") for n in range(21)]
    assert "mean and range of 20 seeds" in words(netviz.figure(runs[:20], main="loss", panels="none"))
    with pytest.raises(netviz.NetvizError, match="up to 20 seeds, not 21"):
        netviz.figure(runs)


def test_runs_are_named_by_their_arguments(run):
    assert labels([run("--augment"), run("")]) == ["augment", "no augment"]
    assert labels([run("--smoothing=0.1"), run("")]) == ["smoothing 0.1", "default smoothing"]
    joined = with_seeds_joined([run(f"--lr {lr} --seed {lr}{n}") for lr in (1, 2) for n in range(2)])
    assert labels(joined) == ["lr 1", "lr 2"]


def test_a_user_s_models_are_named_by_their_norm_and_dropout_and_know_their_seed(tmp_path):
    def trained(name, seed, *between):
        torch.manual_seed(seed)
        return record(
            tmp_path / f"{name}.npz",
            nn.Sequential(nn.Linear(3, 4), *between, nn.Linear(4, 2)),
            torch.randn(8, 3),
        )

    plain = trained("a", 0)
    assert labels([plain, trained("b", 0, nn.BatchNorm1d(4))]) == ["no norm", "BatchNorm"]
    assert labels([plain, trained("c", 0, nn.Dropout(0.3))]) == ["no dropout", "dropout 0.3"]
    assert len(with_seeds_joined([plain, trained("d", 1)])) == 1


def test_which_did_better(run):
    assert comparison([run("--lr 1", 0.6, loss=0.01), run("--lr 2", 0.9)]) == (
        "“lr 2” did better: its val accuracy ends at 90.0%, against 60.0% for “lr 1”. Another seed may "
        "change that."
    )
    assert "“lr 1” did better: its loss ends at 0.0100" in comparison(
        [run("--lr 1", loss=0.01), run("--lr 2")]
    )
    assert comparison([run("--lr 1", loss=np.nan), run("--lr 2")]).startswith("“lr 2”")
    assert "level" in comparison([run("--lr 1"), run("--lr 2")]) and not comparison([run("")])
    shares = {(1, 1): 0.5, (1, 2): 0.8, (2, 1): 0.7, (2, 2): 0.9}
    joined = with_seeds_joined(
        [run(f"--lr {lr} --seed {seed}", share) for (lr, seed), share in shares.items()]
    )
    assert comparison(joined).endswith("The ranges of their seeds overlap.")


@pytest.mark.parametrize(("size", "inches"), [("column", (3.3, 2.4)), ("8.46x5.08cm", (3.33, 2))])
def test_a_figure_for_a_column_has_its_true_size_and_text_of_seven_points(run, tmp_path, size, inches):
    runs = [run("--lr 1"), run("--lr 2", 0.9)]
    figure = netviz.figure(runs, size=size, main="val_accuracy")
    assert tuple(figure.get_size_inches()) == pytest.approx(inches, abs=0.005) and not faults(figure, least=7)
    assert {"lr 1", "lr 2", "90.0%"} <= set(words(figure)) and "Loss" not in words(figure)
    with Image.open(netviz.render(runs, tmp_path / "f.png", size=size, main="loss").paths[0]) as picture:
        assert picture.getpixel((0, 0)) == (255, 255, 255) and round(picture.info["dpi"][0]) == 300
    with pytest.raises(netviz.NetvizError, match="Only render"):
        netviz.report(runs, tmp_path / "r.html", size=size)
