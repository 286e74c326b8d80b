"""The films of `inside`, `attention` and `histograms` by FuncAnimation, with artists that are built once.

python benchmarks/inside_baseline.py inside|attention|histograms RUN OUTPUT

It takes its numbers ready made from netviz, and leaves out the captions and scales.
"""

import sys

import imageio_ffmpeg
import matplotlib
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.animation import FFMpegWriter, FuncAnimation
from matplotlib.collections import LineCollection

import netviz
from netviz.analysis.inside.health import health, shares_in_bins, watched_layers
from netviz.analysis.inside.journey import Journey
from netviz.analysis.inside.record import InsideRecord
from netviz.film.mp4 import PRESET, x264


def lines(ax, starts, ends, left, right):
    return ax.add_collection(
        LineCollection([[(left, a), (right, b)] for a in starts for b in ends], cmap="PiYG")
    )


def inside(run, figure):
    journey, ax = Journey(run, None), figure.add_axes((0.02, 0.05, 0.6, 0.85))
    stages, classes = journey.stages(8, 16), journey.classes(10)
    joins = [journey.joins(*stages), journey.joins(stages[-1], classes)]
    ax.imshow(journey.image, cmap="gray", extent=(0, 1.4, 4.3, 5.7))
    stacks = {2: journey.patterns(stages[0])[:, :, 0], 3: stages[0].values, 5.5: stages[1].values}
    ys = {x: np.linspace(0.7, 9.3, values.shape[1]) for x, values in stacks.items()}
    tiles = [
        (ax.imshow(own[-1], extent=(x, x + 0.9, y - 0.45, y + 0.45)), own)
        for x, values in stacks.items()
        for y, own in zip(ys[x], values.swapaxes(0, 1), strict=True)
    ]
    heights = np.linspace(0.5, 9.5, 10)
    wires = [lines(ax, ys[3], ys[5.5], 3.9, 5.5), lines(ax, ys[5.5], heights, 6.4, 8)]
    bars = ax.barh(heights, 0, 0.5, left=8.2)
    ax.set(xlim=(0, 10), ylim=(0, 10))
    ax.axis("off")

    def show(moment):
        for tile, own in tiles:
            tile.set_data(own[moment])
        for wire, own in zip(wires, joins, strict=True):
            wire.set_array(own.values[moment].ravel())
        for bar, chance in zip(bars, journey.chances[moment], strict=True):
            bar.set_width(1.7 * chance)

    return show


def attention(run, figure):
    [weights] = netviz.attention(run).layers.values()
    left, right = figure.add_axes((0.04, 0.1, 0.34, 0.75)), figure.add_axes((0.42, 0.1, 0.18, 0.75))
    image, wires = left.imshow(weights[0, 0, 0], vmin=0, vmax=1), lines(right, range(8), range(8), 0, 1)
    left.set(xticks=range(8), yticks=range(8))
    right.set(xlim=(0, 1), ylim=(-0.5, 7.5), xticks=[], yticks=range(8))

    def show(moment):
        image.set_data(weights[moment, 0, 0])
        wires.set_linewidth(4 * weights[moment, 0, 0].ravel())

    return show


def histograms(run, figure):
    record, edges, parts = InsideRecord(run), np.linspace(-1, 1, 33), []
    layers = health(record, watched_layers(record, None), 8)
    grid = figure.subplots(len(layers), 4, gridspec_kw={"left": 0.04, "right": 0.6})
    for layer, (first, *others) in zip(layers, grid, strict=True):
        heights = np.sqrt([shares_in_bins(moment, edges) for moment in layer.quantiles])
        histories = layer.saturated, layer.gradient, layer.update
        curves = [(ax.plot(*own)[0], own) for ax, own in zip(others, histories, strict=True)]
        parts.append((first.stairs(heights[-1], edges, fill=True), heights, curves))
    for ax in grid.flat:
        ax.axis("off")

    def show(moment):
        for stairs, heights, curves in parts:
            stairs.set_data(heights[moment])
            for line, (steps, values) in curves:
                line.set_data(steps[steps <= record.steps[moment]], values[steps <= record.steps[moment]])

    return show


def main(panel, path, output):
    matplotlib.use("agg")
    matplotlib.rcParams["animation.ffmpeg_path"] = imageio_ffmpeg.get_ffmpeg_exe()
    run, figure = netviz.load(path), plt.figure(figsize=(12.8, 7.2), dpi=100)
    show, steps = globals()[panel](run, figure), InsideRecord(run).steps
    counter, curves = figure.text(0.9, 0.95, ""), []
    for name, bottom in (("loss", 0.55), ("accuracy", 0.08)):
        ax = figure.add_axes((0.68, bottom, 0.3, 0.35), title=name)
        for metric in (run.metrics[name], run.metrics[f"val_{name}"]):
            curves.append((ax.plot(metric.steps, metric.values)[0], metric))

    def frame(number):
        moment = number * len(steps) // 300
        show(moment)
        counter.set_text(f"step {steps[moment]}")
        for line, metric in curves:
            reached = metric.steps <= steps[moment]
            line.set_data(metric.steps[reached], metric.values[reached])

    writer = FFMpegWriter(25, extra_args=["-preset", PRESET, "-x264-params", x264()])
    FuncAnimation(figure, frame, 300).save(output, writer)


if __name__ == "__main__":
    main(*sys.argv[1:])
