"""The replay and the probe run the user's code, and must leave no trace in it."""

import itertools
import queue
import random
import subprocess
import sys
import threading
from collections import defaultdict, deque
from contextlib import nullcontext
from dataclasses import dataclass, field
from random import gauss

import numpy as np
import pytest
import torch
from numpy.random import rand
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, Dataset, IterableDataset, default_collate

import netviz
from netviz.recording.model import copying
from netviz.recording.model.isolation import Isolation
from tests.recording import zoo
from tests.recording.zoo import Net, mlp, record

X = torch.randn(30, 4, generator=torch.Generator().manual_seed(1))
Y = X[:, :3].argmax(1)
NOTES = []


@dataclass(slots=True)
class Slotted:
    seen: list = field(default_factory=list)


class Helper:
    calls = 0

    def __init__(self):
        self.lock, self.inner = threading.Lock(), {"deep": [Slotted()]}


def counter():
    count = 0

    def bump(by):
        nonlocal count
        count += by
        return count

    return bump


def bump_helper(helper):
    with helper.lock:
        helper.calls += 1
        helper.inner["deep"][0].seen.append(1)


STATES = {
    "nested objects with a lock": (Helper, bump_helper, lambda h: (h.calls, h.inner["deep"][0].seen)),
    "an array": (lambda: np.zeros(3), lambda a: a.__iadd__(1), np.ndarray.tolist),
    "a closure": (counter, lambda bump: bump(1), lambda bump: bump(0)),
    "lists in a defaultdict": (lambda: defaultdict(list, a=[]), lambda d: d["a"].append(1), repr),
    "tensors in a deque": (lambda: deque([torch.zeros(2)]), lambda d: d[0].add_(1), repr),
    "tensors in a long list": (lambda: [torch.zeros(()) for _ in range(300)], lambda t: t[7].add_(1), repr),
    "a large tensor": (lambda: torch.zeros(300, 300), lambda t: t.data[5].add_(1), lambda t: t.sum().item()),
    "an iterator": (lambda: iter([1, 2, 3]), next, lambda i: i.__length_hint__()),
    "a count": (itertools.count, next, repr),
    "a queue": (queue.Queue, lambda q: q.put(1), queue.Queue.qsize),
    "generators": (
        lambda: (torch.Generator(), np.random.default_rng(0), random.Random(0)),
        lambda g: (torch.rand(1, generator=g[0]), g[1].random(), g[2].random()),
        lambda g: (g[0].get_state().tolist(), g[1].bit_generator.state, g[2].getstate()),
    ),
    "a module outside the model": (
        lambda: [nn.BatchNorm1d(4)],
        lambda m: m[0](X),
        lambda m: str(m[0].state_dict()),
    ),
}


@pytest.mark.parametrize("kind", STATES)
def test_what_forward_changes_is_a_copy(path, kind):
    make, change, look = STATES[kind]
    model = Net(lambda net, x: (change(net.state), net.a(x))[1], a=mlp(4, 3), state=make())
    before = look(model.state)
    netviz.Recorder(model, path=path, probe=(X, Y)).close()
    assert look(model.state) == before
    assert netviz.load(path).metrics["val_accuracy"].steps.tolist() == [0]


CALLS, RNG = 0, np.random.default_rng(0)


def noise():
    return RNG.normal()


class Base(nn.Linear):
    def forward(self, x):
        global CALLS
        CALLS += 1
        return super().forward(x) * min(1, CALLS / 20)


class Restless(Base):
    """Keeps state in every place that Python offers."""

    count, seen = 0, []

    @property
    def shift(self):
        return noise()

    @classmethod
    def counted(cls):
        cls.count += 1
        cls.seen.append(cls.count)
        return len(cls.seen) + cls.count

    def forward(self, x):
        zoo.calls += 1
        return super().forward(x + self.shift) / (self.counted() + zoo.calls)


class Cycling(nn.Linear):
    def __init__(self, *sizes):
        super().__init__(*sizes)
        self.scales, self.shifts = itertools.cycle([1, 0.5, 0.25]), (n for n in itertools.count())

    def forward(self, x):
        return super().forward(x + next(self.shifts)) * next(self.scales)


@pytest.mark.parametrize(("kind", "probe"), [(Restless, None), (Restless, (X, Y)), (Cycling, None)])
def test_state_outside_the_model_stays_as_the_training_leaves_it(path, kind, probe):
    def train(recorded):
        global CALLS, RNG
        CALLS, RNG, Restless.count, Restless.seen, zoo.calls = 0, np.random.default_rng(0), 0, [], 0
        torch.manual_seed(0)
        model = kind(4, 3)
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        with netviz.Recorder(model, path=path, probe=probe) if recorded else nullcontext():
            for _ in range(5):
                F.cross_entropy(model(X), Y).backward()
                optimizer.step()
        return model.weight.tolist(), CALLS, noise(), Restless.seen, zoo.calls, dict(vars(Base))

    assert train(True) == train(False)


def test_a_probe_that_would_use_up_the_model_s_iterator_is_refused(path):
    model = Cycling(4, 3)
    with pytest.raises(netviz.NetvizError, match="iterator"):
        netviz.Recorder(model, path=path, probe=(X, Y))
    assert (next(model.scales), next(model.shifts)) == (1, 0)


@pytest.mark.parametrize("width", [3, 20_000])
@pytest.mark.parametrize("write", ["rebinding", "in place", "all at once", "out"])
def test_weights_that_forward_writes_count_for_the_probe_alone(path, width, write):
    def forward(net, x):
        weight = net.a[0].weight
        if write == "rebinding":
            weight.data = weight.data * 2
        elif write == "in place":
            weight.data[1:].mul_(2), weight.data[:1].mul_(2)
        elif write == "out":
            torch.mul(weight.data, 2, out=weight.data)
        else:
            torch._foreach_mul_([weight.data], 2)
        return net.a(x)

    model = Net(forward, a=mlp(4, width, 3))
    weight = model.a[0].weight
    before, place, version = weight.detach().clone(), weight.data_ptr(), weight._version
    netviz.Recorder(model, path=path, probe=X[:8]).close()
    assert model.a[0].weight is weight and torch.equal(weight, before)
    assert (weight.data_ptr(), weight._version) == (place, version)
    assert np.allclose(netviz.load(path).probe.outputs[0], model(X[:8]).detach(), atol=1e-5)


class Observer:
    def __call__(self, module, inputs, output):
        NOTES.append(output)


@pytest.mark.parametrize("kind", ["closure", "global", "object", "for all modules"])
def test_a_hook_that_observes_sees_only_the_training(path, kind):
    model, own = mlp(4, 3), []
    NOTES.clear()
    hook = {"closure": lambda *_: own.append(1), "global": lambda *_: NOTES.append(1)}.get(kind, Observer())
    register = (
        nn.modules.module.register_module_forward_hook if "all" in kind else model.register_forward_hook
    )
    with register(hook):
        record(path, model, X, steps=4, probe=(X, Y))
    assert len(own + NOTES) == (8 if "all" in kind else 4)


def test_a_hook_that_only_observes_is_tried_once(path, capsys):
    model = mlp(4, 3)
    model.register_forward_hook(lambda *_: sys.stdout.writelines(["called"]))
    record(path, model, X, steps=4, probe=(X, Y))
    assert capsys.readouterr().out.count("called") == 4 + 1


@pytest.mark.parametrize("kind", ["in place", "later", "its module", "through another hook", "for the loss"])
def test_a_hook_that_matters_runs(path, kind):
    model, notes = mlp(4, 5, 3), {}

    def in_place(module, inputs, output):
        output.mul_(3)

    def later(module, inputs, output):
        return None if module.weight.grad is None else output * 3

    def scale(module, inputs):
        module.bias.data = torch.ones_like(module.bias)

    def loss_fn(outputs, targets):
        return F.cross_entropy(outputs, targets) + (notes.pop("h").mean() if kind == "for the loss" else 0)

    if kind == "its module":
        model[0].register_forward_pre_hook(scale)
    else:
        hook = {"in place": in_place, "later": later}.get(kind, lambda _, __, output: notes.update(h=output))
        model[0].register_forward_hook(hook)
    if kind == "through another hook":
        model[2].register_forward_hook(lambda _, __, output: output + notes["h"][:, :3])
    run = record(path, model, X[:7], probe=(X, Y), loss_fn=loss_fn)
    assert all(len(note) == 7 for note in notes.values())
    assert run.metrics["val_loss"].values[-1] == pytest.approx(loss_fn(model(X), Y).item())


def test_a_hook_and_forward_that_meet_in_a_global(path):
    class Meeting(nn.Sequential):
        def forward(self, x):
            return super().forward(x) + NOTES.pop()

    model = Meeting(nn.Linear(4, 3))
    model[0].register_forward_hook(Observer())
    NOTES.clear()
    assert np.allclose(record(path, model, X[:7], probe=X).probe.outputs[-1], model(X).detach())
    assert not NOTES


def test_a_model_that_logs_in_its_forward_logs_nothing_for_the_probe(path):
    model = Net(lambda net, x: (net.rec and net.rec.log(rows=len(x)), net.a(x))[1], a=mlp(4, 3), rec=None)
    with netviz.Recorder(model, path=path, probe=X) as model.rec:
        model(X[:7]).sum().backward()
        torch.optim.SGD(model.parameters(), 0.1).step()
    assert netviz.load(path).metrics["rows"].values.tolist() == [7]


class Augmenting(Dataset):
    """Changes its own data, and counts, draws and closes as data sets do."""

    def __init__(self, data):
        self.data, self.reads, self.generator, self.closed = data, 0, np.random.default_rng(0), [False]
        self.lock = threading.Lock()

    def __len__(self):
        return 30

    def __getitem__(self, n):
        self.reads += 1
        row = self.data[n]
        row += 1 + 0 * self.generator.random()
        return {"input": torch.as_tensor(row[:4]).float(), "label": int(Y[n])}


@pytest.mark.parametrize(
    "data", [lambda: torch.zeros(30, 4), lambda: torch.zeros(30, 9000), lambda: np.zeros((30, 9))]
)
def test_the_probe_s_data_set_is_read_as_a_copy(path, data, monkeypatch):
    monkeypatch.setattr(copying, "COPIED_ARRAY_BYTES", 100)
    dataset = Augmenting(data())
    netviz.Recorder(mlp(4, 3), path=path, probe=DataLoader(dataset, 8)).close()
    assert (dataset.reads, dataset.data.sum()) == (0, 0)
    assert dataset.generator.random() == np.random.default_rng(0).random()
    assert (netviz.load(path).probe.inputs.read() == 1).all()


def test_a_collator_that_takes_its_rows_apart(path):
    rows = [{"input": x, "label": y} for x, y in zip(X, Y, strict=True)]

    def collate(batch):
        labels = torch.stack([row.pop("label") for row in batch])
        return default_collate(batch)["input"], labels

    netviz.Recorder(mlp(4, 3), path=path, probe=DataLoader(rows, 8, collate_fn=collate)).close()
    assert all("label" in row for row in rows)
    assert netviz.load(path).probe.targets.tolist() == Y.tolist()


def test_a_stream_keeps_its_place_and_its_file(path):
    class Lines(IterableDataset):
        def __init__(self):
            self.rows, self.file = iter(list(zip(X, Y, strict=True))), path.with_name("lines").open("w")

        def __iter__(self):
            return self.rows

        def __del__(self):
            self.file.close()

    stream = Lines()
    netviz.Recorder(mlp(4, 3), path=path, probe=stream).close()
    assert (len(list(stream)), stream.file.closed) == (30, False)


DRAWS = {
    "torch": lambda: torch.rand(1, dtype=torch.float64).item(),
    "torch, in place": lambda: torch.empty(1, dtype=torch.float64).uniform_().item(),
    "NumPy": lambda: np.random.rand(),  # noqa: NPY002
    "NumPy, imported": lambda: rand(),  # noqa: NPY002
    "Python": lambda: random.random(),
    "Python, imported": lambda: gauss(0, 1),
}


def seeded():
    torch.manual_seed(0), random.seed(0), np.random.seed(0)  # noqa: NPY002


@pytest.mark.parametrize(("ours", "theirs"), list(itertools.product(DRAWS, repeat=2)))
@pytest.mark.cpu_only("there is no model, and so no device")
def test_draws_beside_another_thread(ours, theirs):
    """The other thread draws in the middle of the pass, and must not get the same number again."""
    family = ours.partition(",")[0]
    if family == theirs.partition(",")[0] != "torch":
        theirs = None  # both cannot be had of a generator that has no private form
    seeded()
    expected = [theirs and DRAWS[theirs](), *(draw() for draw in DRAWS.values())]
    seeded()
    asked, found = threading.Event(), []
    thread = threading.Thread(target=lambda: asked.wait(60) and found.append(theirs and DRAWS[theirs]()))
    thread.start()
    Isolation().run(lambda _: (DRAWS[ours](), asked.set(), thread.join(), DRAWS[ours]()))
    assert [*found, *(draw() for draw in DRAWS.values())] == expected


def test_code_that_seeds_torch_gets_that_seed_s_draws_beside_another_thread():
    done = threading.Event()
    thread = threading.Thread(target=done.wait)
    thread.start()
    state = torch.get_rng_state()
    try:
        first, second = Isolation().run(lambda _: [(torch.manual_seed(5), torch.rand(2))[1] for _ in "ab"])
    finally:
        done.set()
        thread.join()
    assert torch.equal(first, second) and torch.equal(torch.get_rng_state(), state)


LARGE = """
import resource, torch, netviz
model = torch.nn.Sequential(*(torch.nn.Linear(2048, 2048) for _ in range(24)))
x = torch.randn(8, 2048)
model(x)
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
netviz.Recorder(model, probe=(x, x), loss_fn=torch.nn.MSELoss()).close()
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="counts memory as Linux does")
@pytest.mark.cpu_only("it runs in a process of its own")
def test_a_hundred_million_parameters_are_not_copied(tmp_path):
    assert int(subprocess.check_output([sys.executable, "-c", LARGE], cwd=tmp_path)) < 150_000  # kB
