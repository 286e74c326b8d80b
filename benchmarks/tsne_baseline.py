"""The hidden space as a user would film it: scikit-learn's t-SNE at each moment, and FuncAnimation.

python benchmarks/tsne_baseline.py RUN OUTPUT.mp4

Each t-SNE starts from the one before. As in netviz's film there are 300 frames at 1280×720, in which the
points glide from moment to moment, but only as dots.
"""

import sys

import imageio_ffmpeg
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.animation import FuncAnimation
from sklearn.manifold import TSNE

import netviz
from netviz.film.mp4 import PRESET

FRAMES = 300


def main(path, output):
    probe, moments, start = netviz.load(path).probe, [], "pca"
    for n in range(len(probe.steps)):
        points = TSNE(init=start, random_state=0).fit_transform(probe.features[n].astype(np.float32))
        moments.append((points - points.mean(axis=0)) / points.std())
        start = moments[-1] * 1e-4
    figure, ax = plt.subplots(figsize=(12.8, 7.2), dpi=100)
    dots = ax.scatter(*moments[0].T, c=probe.targets, cmap="tab10")
    ax.set(xlim=(-3, 3), ylim=(-3, 3), xticks=[], yticks=[])

    def show(time):
        n = min(int(time), len(moments) - 2)
        dots.set_offsets(moments[n] + (time - n) * (moments[n + 1] - moments[n]))
        ax.set_title(f"step {probe.steps[int(time)]}")

    plt.rcParams["animation.ffmpeg_path"] = imageio_ffmpeg.get_ffmpeg_exe()
    film = FuncAnimation(figure, show, np.linspace(0, len(moments) - 1, FRAMES))
    film.save(output, fps=25, extra_args=["-preset", PRESET])


if __name__ == "__main__":
    main(*sys.argv[1:])
