"""From a scene to files, which appear whole or not at all, and within their size budget."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from math import inf
from pathlib import Path
from shutil import copyfile

from netviz.basics.arrays import Array
from netviz.basics.console import progress
from netviz.basics.files import atomic_write, naming_errors
from netviz.basics.messages import file_size, keyword
from netviz.drawing.canvas import own_settings
from netviz.drawing.scene import Scene
from netviz.errors import NetvizError
from netviz.film.frames import Encoder, film, free_pixels
from netviz.film.outputs import FILMS, Result, Target, WrittenFile
from netviz.film.pacing import frame_times
from netviz.options import MIN_SIDE, Options

# Each reduction: (coarseness of the encoder, share of the frame rate, share of each side).
LADDER = (
    (0, 1, 1),
    (1, 1, 1),
    (1, 1 / 2, 1),
    (2, 1 / 2, 1),
    (2, 1 / 2, 3 / 4),
    (3, 1 / 3, 3 / 4),
    (3, 1 / 3, 1 / 2),
    (4, 1 / 5, 1 / 2),
    (4, 1 / 5, 3 / 8),
)
type Build = Callable[[Options], Scene]
type Drafts = dict[Target, list[Path]]


@dataclass(frozen=True)
class Reduction:
    """One way to make a film: its options, and how coarsely it is encoded."""

    options: Options
    coarseness: int = 0

    def given_up(self, asked: Options) -> list[str]:
        size, fps = self.options.size, self.options.fps
        losses = {
            "fine colour detail": self.coarseness,
            f"frame rate ({asked.fps:g} → {fps:.3g} fps)": fps != asked.fps,
            f"size ({asked.size[0]}×{asked.size[1]} → {size[0]}×{size[1]})": size != asked.size,
        }
        return [loss for loss, applies in losses.items() if applies]


def reductions(options: Options) -> Iterator[Reduction]:
    """Ever smaller ways to make a film. None gives up the duration, or any of what the picture shows."""
    yield Reduction(options)
    for coarseness, rate, scale in LADDER[1:]:
        scale = max(scale, MIN_SIDE / min(options.size))
        width, height = (side if scale == 1 else 2 * round(side * scale / 2) for side in options.size)
        frames = max(min(2, options.frames), round(options.frames * rate))
        fps = options.fps * frames / options.frames
        yield Reduction(replace(options, size=(width, height), fps=fps), coarseness)


def write(build: Build, targets: Sequence[Target], options: Options) -> Result:
    """Write a scene to each target.

    `build` makes it, and again whenever a size budget needs other options.
    """
    with ExitStack() as stack, own_settings():
        drafts = {
            t: [stack.enter_context(atomic_write(file)) for file in t.files(options.frames)] for t in targets
        }
        written: dict[Target, WrittenFile] = {}
        ladder = list(reductions(options))
        for reduction in ladder:
            unwritten = {target: files for target, files in drafts.items() if target not in written}
            # The last attempt is finished, to say how small the film can be.
            is_last = reduction is ladder[-1]
            limit = options.max_file_size if options.max_file_size and not is_last else inf
            _attempt(build(reduction.options), unwritten, reduction, limit)
            for target in drafts.keys() - written.keys():
                sizes = [file.stat().st_size for file in drafts[target]]
                if options.max_file_size is None or max(sizes) <= options.max_file_size:
                    written[target] = WrittenFile(
                        target.path,
                        sum(sizes),
                        len(sizes),
                        tuple(reduction.given_up(options)),
                        _caveat(target, reduction.options),
                    )
                elif target.suffix not in FILMS:
                    raise _too_large(
                        target, max(sizes), options, f"Stills are not reduced: lower {keyword('size')}."
                    )
            if len(written) == len(targets):
                return Result(tuple(written[target] for target in targets))
        target = next(target for target in targets if target not in written)
        size = drafts[target][0].stat().st_size
        raise _too_large(target, size, options, f"Allow more, or lower {keyword('duration')}.")


def _attempt(scene: Scene, drafts: Drafts, reduction: Reduction, limit: float) -> None:
    for target, files in drafts.items():
        if target.is_still:
            _save_still(scene, scene.pages if target.suffix == ".pdf" else [scene.end], files[0], target)
    moving = {target: files for target, files in drafts.items() if not target.is_still}
    if not moving:
        return
    times = frame_times(scene, reduction.options)
    with ExitStack() as stack:
        encoders = {}
        for target, files in moving.items():
            if target.suffix in (".svg", ".pdf"):
                _save_frames(scene, times, files, target)
            else:
                encoder = _encoder(scene, target, files, reduction)
                encoders[target.path] = stack.enter_context(closing(encoder))
        if encoders:
            film(scene, times, encoders, limit)


def _save_frames(scene: Scene, times: Array, files: list[Path], target: Target) -> None:
    for n in progress(range(len(files)), "Rendering", "frame"):
        if n and times[n] == times[n - 1]:
            with naming_errors(target.path):
                copyfile(files[n - 1], files[n])
        else:
            _save_still(scene, [times[n]], files[n], target)


def _save_still(scene: Scene, times: Sequence[float], path: Path, target: Target) -> None:
    """Save a picture of the scene. Only a PDF has more than one time, each on a page."""
    scene.show(times[0])
    with naming_errors(target.path):
        if target.suffix == ".png":
            path.write_bytes(scene.canvas.png())
        elif target.suffix == ".svg":
            scene.canvas.figure.savefig(path, format="svg")
        else:
            with scene.canvas.pdf(path) as add_page:
                for t in times:
                    scene.show(t)
                    add_page()


def _encoder(scene: Scene, target: Target, files: list[Path], reduction: Reduction) -> Encoder:
    # Imported here, so that a still does not wait for PyAV.
    from netviz.film.gif import GifEncoder, Palette
    from netviz.film.mp4 import Mp4Encoder
    from netviz.film.png import PngEncoder

    size, fps = reduction.options.size, reduction.options.fps
    if target.numbered:
        return PngEncoder(files, size)
    if target.suffix == ".mp4":
        with naming_errors(target.path):
            return Mp4Encoder(files[0], size, fps, reduction.coarseness)
    samples = free_pixels(scene)
    with naming_errors(target.path):
        return GifEncoder(files[0], size, fps, Palette(scene.canvas, samples), reduction.coarseness)


def _caveat(target: Target, options: Options) -> str:
    if target.suffix != ".mp4":
        return ""
    from netviz.film.mp4 import is_within_level

    if is_within_level(options.size, options.fps):
        return ""
    return (
        "it is beyond H.264 level 5.1, so PowerPoint and Media Player on Windows, and many phones and TVs, "
        f"may refuse it: lower {keyword('fps')} or {keyword('size')}"
    )


def _too_large(target: Target, size: int, options: Options, remedy: str) -> NetvizError:
    budget = file_size(options.max_file_size or 0)
    return NetvizError(
        f"{target.path} cannot fit in {budget}: at its smallest it is {file_size(size)}. {remedy}"
    )
