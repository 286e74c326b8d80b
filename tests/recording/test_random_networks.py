"""Random networks and metrics survive recording, loading and drawing."""

import random

import numpy as np
import pytest
import torch
from torch import nn

import netviz
from tests.recording.zoo import Net, train

ACTIVATIONS = {"relu": torch.relu, "tanh": torch.tanh, "sigmoid": torch.sigmoid, None: lambda x: x}


@pytest.mark.parametrize("seed", range(8))
def test_the_graph_in_the_run_computes_what_the_model_does(path, seed):
    chance, widths, plan, layers = random.Random(seed), [3], [], {}
    for n in range(chance.randint(1, 6)):
        sources = [*chance.sample(range(n), chance.randint(0, min(n, 2))), n]
        chance.shuffle(sources)
        widths.append(chance.randint(1, 9))
        layers[f"layer{n}"] = nn.Linear(sum(widths[s] for s in sources), widths[-1], chance.random() < 0.7)
        plan.append((f"layer{n}", sources, chance.choice(list(ACTIVATIONS))))

    def forward(net, x):
        results = [x]
        for name, sources, activation in plan:
            results.append(
                ACTIVATIONS[activation](getattr(net, name)(torch.cat([results[s] for s in sources], 1)))
            )
        return results[-1]

    model, x = Net(forward, **dict(chance.sample(list(layers.items()), len(layers)))), torch.randn(4, 3)
    optimizer, logged = torch.optim.SGD(model.parameters(), 0.01), {}
    with netviz.Recorder(model, optimizer, path, every=chance.randint(1, 4)) as rec:
        for step in range(1, chance.randint(2, 12)):
            train(model, optimizer, 1, x)
            name, value = (
                chance.choice(["loss", "_a", "$b$", "val/loss"]),
                chance.choice([0, -1.5, 1e30, np.inf]),
            )
            rec.log({name: value})
            logged.setdefault(name, []).append((step, value))
    run = netviz.load(path)
    own = {name: m for name, m in run.metrics.items() if m.source == "log"}
    assert {name: list(zip(m.steps, m.values, strict=True)) for name, m in own.items()} == logged

    results = [x]
    for position, layer in enumerate(run.layers, 1):
        inputs = torch.zeros(4, layer.weight.shape[2])
        for edge in (edge for edge in run.header.edges if edge.target == position):
            inputs[:, edge.offset : edge.offset + results[edge.source].shape[1]] = results[edge.source]
        z = inputs.numpy() @ layer.weight[-1].T + (0 if layer.bias is None else layer.bias[-1])
        results.append(ACTIVATIONS[layer.activation](torch.tensor(z)))
    assert torch.allclose(results[-1], model(x), atol=1e-5)
    netviz.render(run, path.with_suffix(".png"))
    assert path.with_suffix(".png").stat().st_size > 1000
