"""From a scene to files, which appear whole or not at all."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from netviz.drawing.canvas import own_settings
from netviz.drawing.scene import Scene
from netviz.errors import NetvizError
from netviz.files import whole, writing
from netviz.film.budget import Rung, rungs
from netviz.film.frames import Encoder, film
from netviz.film.pacing import frame_times
from netviz.film.result import Result, Written
from netviz.film.targets import FILMS, Target
from netviz.options import Options
from netviz.progress import progress
from netviz.words import file_size

Build = Callable[[Options], Scene]
Drafts = dict[Target, list[Path]]


def write(build: Build, targets: Sequence[Target], options: Options) -> Result:
    """`build` makes the scene; it is called again whenever a size budget calls for other options."""
    with ExitStack() as stack, own_settings():
        drafts = {t: [stack.enter_context(whole(file)) for file in t.files(options.frames)] for t in targets}
        written: dict[Target, Written] = {}
        for rung in rungs(options):
            _attempt(build(rung.options), {t: files for t, files in drafts.items() if t not in written}, rung)
            for target in drafts.keys() - written.keys():
                sizes = [file.stat().st_size for file in drafts[target]]
                if options.max_file_size is None or max(sizes) <= options.max_file_size:
                    written[target] = Written(
                        target.path, sum(sizes), len(sizes), tuple(rung.given_up(options))
                    )
                elif target.suffix not in FILMS:
                    raise _too_large(target, max(sizes), options, "Stills are not reduced: lower --size.")
            if len(written) == len(targets):
                return Result(tuple(written[target] for target in targets))
        target = next(target for target in targets if target not in written)
        size = drafts[target][0].stat().st_size
        raise _too_large(target, size, options, "Allow more, or lower --duration.")


def _attempt(scene: Scene, drafts: Drafts, rung: Rung) -> None:
    for target, files in drafts.items():
        if target.is_still:
            with writing(target.path):
                _save_still(scene, scene.end, files[0], target.suffix)
    moving = {target: files for target, files in drafts.items() if not target.is_still}
    if not moving:
        return
    times = frame_times(scene, rung.options)
    with ExitStack() as stack:
        encoders = {}
        for target, files in moving.items():
            if target.suffix in (".svg", ".pdf"):
                for t, file in progress(list(zip(times, files, strict=True)), "Rendering", "frame"):
                    _save_still(scene, t, file, target.suffix)
            else:
                encoders[target.path] = stack.enter_context(closing(_encoder(scene, target, files, rung)))
        if encoders:
            film(scene, times, encoders)


def _save_still(scene: Scene, t: float, path: Path, suffix: str) -> None:
    scene.show(t)
    scene.canvas.figure.savefig(path, format=suffix[1:])


def _encoder(scene: Scene, target: Target, files: list[Path], rung: Rung) -> Encoder:
    # Imported here, so that a still does not wait for PyAV.
    from netviz.film.gif import Gif
    from netviz.film.mp4 import Mp4
    from netviz.film.palette import Palette
    from netviz.film.png import Pngs

    size, fps = rung.options.size, rung.options.fps
    if target.numbered:
        return Pngs(files)
    if target.suffix == ".mp4":
        return Mp4(files[0], size, fps, rung.coarseness)
    return Gif(files[0], size, fps, Palette(scene.canvas), rung.coarseness)


def _too_large(target: Target, size: int, options: Options, remedy: str) -> NetvizError:
    budget = file_size(options.max_file_size or 0)
    return NetvizError(
        f"{target.path} cannot fit in {budget}: at its smallest it is {file_size(size)}. {remedy}"
    )
