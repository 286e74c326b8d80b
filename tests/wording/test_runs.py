from netviz.wording.runs import labels
from tests.runs import drifting


def test_labels_name_what_differs_and_nothing_else(tmp_path):
    def run(name, width, lr, seed):
        optimizers = ({"name": "SGD", "lr": lr},)
        return drifting(
            tmp_path / name, (2, width, 1), optimizers=optimizers, config={"bits": 4, "seed": seed}
        )

    assert labels([run("a", 4, 0.1, 0), run("b", 4, 1.0, 0)]) == ["lr 0.1", "lr 1"]
    assert labels([run("a", 4, 0.1, 0), run("b", 8, 0.1, 1)]) == ["2-4-1, seed 0", "2-8-1, seed 1"]
    assert labels([run("a", 4, 0.1, 0), run("b", 4, 0.1, 0)]) == ["a", "b"]
