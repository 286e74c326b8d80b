"""The public functions that turn runs into films and stills."""

from collections.abc import Iterable
from typing import Literal

from matplotlib.figure import Figure

from netviz.api.arguments import Names, Outputs, Runs, files_of, load_runs, options_among, output_paths
from netviz.basics.console import tell
from netviz.basics.messages import keyword, language
from netviz.drawing.canvas import own_settings
from netviz.drawing.training import TrainingScene
from netviz.errors import NetvizError
from netviz.film.outputs import FILMS, Result, targets
from netviz.film.writing import write
from netviz.options import (
    Edges,
    Language,
    Nodes,
    Options,
    Pace,
    PaletteName,
    PanelChoice,
    Seeds,
    TextSize,
    ThemeName,
)


def render(
    runs: Runs,
    output: Outputs = None,
    *,
    main: PanelChoice | None = None,
    panels: PanelChoice | Iterable[PanelChoice] | None = None,
    metrics: Names | None = None,
    at: int | str | Iterable[int | str] | None = None,
    size: str | tuple[int, int] = Options.size,
    fps: float = Options.fps,
    duration: float = Options.duration,
    theme: ThemeName | None = None,
    palette: PaletteName = Options.palette,
    text: TextSize = Options.text,
    lang: Language = Options.lang,
    background: str | None = None,
    title: str | None = None,
    color_limit: float | Literal["auto"] = Options.color_limit,
    pace: Pace = Options.pace,
    edges: Edges = Options.edges,
    nodes: Nodes = Options.nodes,
    example: str | int | None = None,
    max_units: int | None = None,
    layers: Names | None = None,
    seeds: Seeds = Options.seeds,
    captions: bool = Options.captions,
    bare: bool = Options.bare,
    max_file_size: int | str | None = None,
) -> Result:
    """Write a film or a still of a run, or of up to four side by side.

    Args:
        runs: A path, a `Run`, or a list of them.
        output: One or more files: .mp4, .gif, .png, .svg, .pdf, or frames such as "frames/%04d.png".
            By default outputs/NAME.mp4 and outputs/NAME.gif.
        main: The large panel: "network", "map", "depth", "space", "answers", "examples", "landscape",
            "inside", "attention", "histograms", any curve or logged name, or a function
            `draw(ax, run, step)` that draws on a matplotlib Axes.
        panels: The small panels in order, chosen in the same way, or "none". By default those that suit.
        metrics: Logged names to chart in place of loss and accuracy.
        at: For stills, the steps to show side by side, such as `[0, 500, "last"]`.
        size: Pixels, or "16:9", "4:3", "square", "portrait", "720p", "1080p" or "4k". For a paper,
            "column", "page" or lengths such as "85x60mm", which are drawn bare and on white.
        fps: Frames per second.
        duration: The film's length in seconds.
        theme: "dark", which is the default except on paper, or "light".
        palette: The colours of negative and positive values. "colorblind" is orange and blue.
        text: "large" has nothing under 22 px at 1280×720, and shows fewer things.
        lang: "zh" is Simplified Chinese.
        background: The slide's own colour, such as "#0b1e3a". It picks the theme to suit.
        title: In place of the recorded title.
        color_limit: The value at the ends of the legend. 6 is plain sigmoid(value).
        pace: "adaptive" spends the frames where the run changes.
        edges: What lines, dots and the map show. "outputs" is for the map alone.
        nodes: "activations" draws each neuron as a picture of what it answers to.
        example: The probe's example that "inside" and "attention" follow, by name or by its index.
        max_units: Units drawn per layer, or heads. By default 12 of any layer wider than 16.
        layers: Patterns of the layers to draw, such as "encoder.*".
        seeds: Runs that differ only in their seed are drawn as their "mean" and range, or "each" alone.
        captions: Mark and caption milestones.
        bare: Leave out the title, the counter and the captions, as a figure in a paper does.
        max_file_size: Reduce each film until it fits, such as "2MB".
    """
    options = options_among(locals())
    loaded = load_runs(runs, options.lang, options.seeds)
    paths = output_paths(output, loaded, (".png",) if options.at else FILMS)
    wanted = targets(paths, files_of(loaded))
    if options.at and not all(target.is_still for target in wanted):
        raise NetvizError(
            f"{keyword('at')} picks the moments of a still. Write a .png, .svg or .pdf, or leave it out."
        )
    remarks = []

    def build(reduced: Options) -> TrainingScene:
        scene = TrainingScene(loaded, reduced)
        remarks.append(scene.left_out)
        return scene

    with language(options.lang):
        result = write(build, wanted, options)
    tell(remarks[0])
    return result


def figure(
    runs: Runs,
    *,
    main: PanelChoice | None = None,
    panels: PanelChoice | Iterable[PanelChoice] | None = None,
    metrics: Names | None = None,
    at: int | str | Iterable[int | str] | None = None,
    size: str | tuple[int, int] = Options.size,
    fps: float = Options.fps,
    duration: float = Options.duration,
    theme: ThemeName | None = None,
    palette: PaletteName = Options.palette,
    text: TextSize = Options.text,
    lang: Language = Options.lang,
    background: str | None = None,
    title: str | None = None,
    color_limit: float | Literal["auto"] = Options.color_limit,
    pace: Pace = Options.pace,
    edges: Edges = Options.edges,
    nodes: Nodes = Options.nodes,
    example: str | int | None = None,
    max_units: int | None = None,
    layers: Names | None = None,
    seeds: Seeds = Options.seeds,
    captions: bool = Options.captions,
    bare: bool = Options.bare,
    max_file_size: int | str | None = None,
) -> Figure:
    """The matplotlib Figure of the last moment, or of the steps in `at`, to edit and save.

    `main`, `panels`, `metrics`, `size`, `theme`, `palette`, `text`, `lang`, `background`, `title`,
    `color_limit`, `edges`, `nodes`, `example`, `max_units`, `layers`, `seeds`, `captions` and `bare` are as
    for `render`. So that one set of keywords serves both, `fps`, `duration`, `pace` and `max_file_size` are
    taken too, and change nothing.
    """
    options = options_among(locals())
    with own_settings(), language(options.lang):
        scene = TrainingScene(load_runs(runs, options.lang, options.seeds), options)
        scene.show(scene.end)
    tell(scene.left_out)
    return scene.canvas.figure
