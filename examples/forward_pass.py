"""One forward pass computed in four ways, which give the same numbers at very different speeds.

python examples/forward_pass.py [chart.png]
"""

import math
import sys
import time
from itertools import pairwise
from pathlib import Path

import torch
from matplotlib.figure import Figure

SIZES, EXAMPLES = (64, 128, 128, 10), 1024


def neuron_by_neuron(layers, X):
    layers = [(W.T.tolist(), b.tolist()) for W, b in layers]
    outputs = []
    for a in X.tolist():
        for neurons, biases in layers:
            z = [
                sum(x * w for x, w in zip(a, ws, strict=True)) + b
                for ws, b in zip(neurons, biases, strict=True)
            ]
            a = [1 / (1 + math.exp(-value)) for value in z]
        outputs.append(a)
    return torch.tensor(outputs)


def product_per_batch(layers, X):
    for W, b in layers:
        X = torch.sigmoid(X @ W + b)
    return X


def product_per_layer(layers, X):
    return torch.stack([product_per_batch(layers, x) for x in X])


def timed(forward, layers, X, device="cpu"):
    """The outputs, and the best time in seconds. Copying the outputs back waits for a GPU to finish."""
    layers, X = [(W.to(device), b.to(device)) for W, b in layers], X.to(device)
    times = []
    while len(times) < 2 or sum(times[1:]) < 0.1:  # the first pass warms up
        start = time.perf_counter()
        outputs = forward(layers, X).cpu()
        times.append(time.perf_counter() - start)
    return outputs, min(times)


def chart(seconds, path):
    figure = Figure((8, 3), dpi=120, layout="constrained")
    axes = figure.subplots()
    milliseconds = [1000 * value for value in seconds.values()]
    bars = axes.barh(list(seconds), milliseconds, log=True)
    axes.bar_label(bars, [f"{value:,.2f} ms" for value in milliseconds], padding=4)
    axes.set(
        xlabel=f"milliseconds for {EXAMPLES:,} examples", xlim=(min(milliseconds) / 3, max(milliseconds) * 8)
    )
    axes.invert_yaxis()
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)


def main(path="outputs/forward-pass.png"):
    torch.manual_seed(0)
    layers = [(torch.randn(n, m) / n**0.5, torch.randn(m)) for n, m in pairwise(SIZES)]
    X = torch.rand(EXAMPLES, SIZES[0])
    results = {
        "neuron by neuron": timed(neuron_by_neuron, layers, X),
        "one product per layer": timed(product_per_layer, layers, X),
        "one product per batch": timed(product_per_batch, layers, X),
    }
    for device, there in {
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available(),
    }.items():
        if there:
            results[f"the batch on a GPU ({device})"] = timed(product_per_batch, layers, X, device)

    for name, (outputs, seconds) in results.items():
        torch.testing.assert_close(outputs, results["neuron by neuron"][0])
        print(f"{name:26}{1000 * seconds:10,.2f} ms")
    chart({name: seconds for name, (_, seconds) in results.items()}, Path(path))
    print(f"All {len(results)} agree. Wrote {path}")


if __name__ == "__main__":
    main(*sys.argv[1:])
