"""netviz's picture, filmed the two usual ways with matplotlib's stock artists.

    python benchmarks/baseline.py blit|funcanimation RUN OUTPUT [MAX_UNITS]

Layout, pacing and encoder settings are netviz's own, so the frames match. Every artist is built once
and only restyled. The blitting loop restores the background, draws what changes, skips repeated frames
and writes the raw buffer to an ffmpeg process.
"""

import subprocess
import sys

import matplotlib
import numpy as np
from imageio_ffmpeg import get_ffmpeg_exe
from matplotlib.collections import LineCollection, PathCollection, PolyCollection, QuadMesh
from matplotlib.image import BboxImage
from matplotlib.text import Text
from matplotlib.transforms import Bbox, TransformedBbox

from netviz.drawing.artists.cells import Cells
from netviz.drawing.artists.shapes import Shapes
from netviz.drawing.artists.strokes import Strokes
from netviz.drawing.training import TrainingScene
from netviz.film.mp4 import PRESET, x264
from netviz.film.pacing import frame_times
from netviz.options import parse_options
from netviz.runfile.loading import load

MP4 = (
    f"-preset {PRESET} -x264-params {x264()} "
    "-vf scale=out_color_matrix=bt709 -pix_fmt yuv420p -movflags +faststart"
)
# The quickest settings for one palette. PLAIN_GIF is what most recipes give.
GIF = "-filter_complex split[a][b];[a]palettegen[p];[b][p]paletteuse=dither=none:diff_mode=rectangle"
PLAIN_GIF = "-filter_complex split[a][b];[a]palettegen[p];[b][p]paletteuse"


def stock_lines(strokes):
    pen, lines = strokes.pen, LineCollection(strokes.segments, snap=False)
    colours, paths = np.column_stack([pen.colours[:, :3] / 255, pen.opacities]), list(lines.get_paths())

    def update():
        order = np.argsort(strokes.levels)
        lines.get_paths()[:] = [paths[n] for n in order]
        lines.set_edgecolor(colours[strokes.levels[order]])
        lines.set_linewidth(pen.widths[strokes.levels[order]])

    return lines, update


def stock_shapes(shapes):
    dots = PathCollection(shapes.paths, linewidths=0)
    return dots, lambda: dots.set_facecolor(shapes.colours / 255)


def stock_cells(cells):
    """Whichever stock artist is quickest for bars, a grid with gaps, or a heat map."""
    rows, columns = cells.rows, cells.columns
    if len(rows) == 1 or rows[0, 1] == rows[1, 0]:
        box = Bbox.from_extents(columns[0, 0], rows[-1, 1], columns[-1, 1], rows[0, 0])
        image = BboxImage(TransformedBbox(box, cells.get_transform()), interpolation="nearest")
        return image, lambda: image.set_data(cells.colours)
    if columns[0, 1] == columns[1, 0]:
        bars = PolyCollection([], linewidths=0)

        def update():
            filled = (cells.colours == cells.colours[:, :1]).all(axis=2).sum(axis=1)
            ends = [*[columns[-1, 1]] * len(rows), *columns[filled - 1, 1]]
            left, spans = columns[0, 0], [*rows, *rows]
            bars.set_verts(
                [[(left, a), (x, a), (x, b), (left, b)] for x, (a, b) in zip(ends, spans, strict=True)]
            )
            bars.set_facecolor(np.concatenate([cells.colours[:, -1], cells.colours[:, 0]]) / 255)

        return bars, update
    xs, ys = (np.append(spans[:, 0], spans[-1, 1]) for spans in (columns, rows))
    background = cells.figure.get_facecolor()
    mesh = QuadMesh(np.dstack(np.meshgrid(xs, ys)), antialiased=False, edgecolors=[background], linewidths=1)
    return mesh, lambda: mesh.set_facecolor(cells.colours.reshape(-1, 4) / 255)


def stock_scene(run, options):
    """The figure, its changing artists, a function that shows a time, and each frame's time."""
    scene = TrainingScene([load(run)], options)
    canvas, updates = scene.canvas, []
    for artist in canvas.changing[:]:
        canvas.changing.remove(artist)
        swap = {Strokes: stock_lines, Shapes: stock_shapes, Cells: stock_cells}.get(type(artist))
        stock, update = swap(artist) if swap else (artist, None)
        artist.remove()
        transform = stock.get_transform()
        canvas.add(stock, changing=True)
        if isinstance(stock, BboxImage):
            stock.set_transform(transform)
        updates += [update] if update else []

    def show(t):
        scene.show(t)
        for update in updates:
            update()

    return canvas.figure, canvas.changing, show, frame_times(scene, options)


def blit(run, output, options, gif=GIF):
    figure, changing, show, times = stock_scene(run, options)
    source = (
        f"-y -v error -f rawvideo -pix_fmt rgba -s {options.size[0]}x{options.size[1]} -r {options.fps} -i -"
    )
    settings = gif if output.endswith(".gif") else f"-c:v libx264 {MP4}"
    # Hidden, not animated: netviz's subclasses then draw exactly as their stock parents do.
    for artist in changing:
        artist.set_visible(False)
    figure.canvas.draw()
    background, renderer = figure.canvas.copy_from_bbox(figure.bbox), figure.canvas.get_renderer()
    for artist in changing:
        artist.set_visible(True)
    drawn = {}

    def draw_text(text):
        """Text is dear, so one that has not changed is copied back instead."""
        state, region = drawn.get(text, (None, None))
        if state == (now := (text.get_text(), text.get_color())):
            figure.canvas.restore_region(region)
        else:
            text.draw(renderer)
            drawn[text] = now, figure.canvas.copy_from_bbox(text.get_window_extent(renderer).padded(1))

    command = [get_ffmpeg_exe(), *source.split(), *settings.split(), output]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as ffmpeg:
        for t, count in zip(*np.unique(times, return_counts=True), strict=True):
            show(t)
            figure.canvas.restore_region(background)
            for artist in changing:
                draw_text(artist) if isinstance(artist, Text) else artist.draw(renderer)
            for _ in range(count):
                ffmpeg.stdin.write(figure.canvas.buffer_rgba())
    sys.exit(ffmpeg.returncode)


def funcanimation(run, output, options):
    from matplotlib.animation import FFMpegWriter, FuncAnimation

    matplotlib.rcParams["animation.ffmpeg_path"] = get_ffmpeg_exe()
    figure, _, show, times = stock_scene(run, options)
    writer = FFMpegWriter(options.fps, extra_args=None if output.endswith(".gif") else MP4.split())
    FuncAnimation(figure, show, times, cache_frame_data=False).save(output, writer)


if __name__ == "__main__":
    method, run, output, *max_units = sys.argv[1:]
    options = parse_options(max_units=next(iter(max_units), None))
    if method == "funcanimation":
        funcanimation(run, output, options)
    else:
        blit(run, output, options, PLAIN_GIF if method == "blit-plain" else GIF)
