"""The fixed ladder of reductions by which a film is made to fit a file size."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from netviz.options import MIN_SIDE, Options

# Each rung: (coarseness of the encoder, share of the frame rate, share of each side).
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


@dataclass(frozen=True)
class Rung:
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


def rungs(options: Options) -> Iterator[Rung]:
    """The duration is never given up, nor any of what the picture shows."""
    yield Rung(options)
    for coarseness, rate, scale in LADDER[1:]:
        scale = max(scale, MIN_SIDE / min(options.size))
        width, height = (side if scale == 1 else 2 * round(side * scale / 2) for side in options.size)
        frames = max(min(2, options.frames), round(options.frames * rate))
        fps = options.fps * frames / options.frames
        yield Rung(replace(options, size=(width, height), fps=fps), coarseness)
