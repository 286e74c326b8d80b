"""Three paths over a loss surface, as a user would film them with FuncAnimation.

python benchmarks/descent_baseline.py OUTPUT RUN...
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from imageio_ffmpeg import get_ffmpeg_exe
from matplotlib.animation import FuncAnimation

import netviz

output, *paths = sys.argv[1:]
runs = [netviz.load(path) for path in paths]
x, y = runs[0].probe.inputs.read().ravel(), runs[0].probe.targets.ravel()
w, b = np.meshgrid(np.linspace(-3, 5.5, 91), np.linspace(-4, 2.5, 91))
figure, axes = plt.subplot_mosaic("sl;sf", figsize=(12.8, 7.2), dpi=100, width_ratios=(5, 3))
axes["s"].contourf(w, b, np.sqrt(((w[..., None] * x + b[..., None] - y) ** 2).mean(axis=2)), 10)
axes["f"].plot(x, y, ".", color="grey")
axes["l"].set(xlim=(0, 30), ylim=(0.05, 100), yscale="log")
lines = [
    [axes[name].plot([], [], style)[0] for name, style in zip("slf", (".-", "-", "-"), strict=True)]
    for _ in runs
]


def show(frame):
    done = 1 + min(30, frame * 30 // 262)
    for run, (path, loss, fit) in zip(runs, lines, strict=True):
        weights, biases = run.layers[0].weight.ravel()[:done], run.layers[0].bias.ravel()[:done]
        path.set_data(weights, biases)
        loss.set_data(run.steps[:done], run.metrics["loss"].values[:done])
        fit.set_data(x, weights[-1] * x + biases[-1])


plt.rcParams["animation.ffmpeg_path"] = get_ffmpeg_exe()
FuncAnimation(figure, show, 300).save(
    output, fps=25, extra_args=["-preset", "ultrafast", "-pix_fmt", "yuv420p"]
)
