"""The flags that choose how a picture looks, shared by every command that draws."""

from collections.abc import Callable
from typing import Any

import click

from netviz.errors import NetvizError
from netviz.options import CHOICES, PANELS, SHAPES, Options, parse_options

# name: (what follows the flag, help). Values are checked by parse_options, for Python callers too.
_FLAGS = {
    "size": ("WxH", f"Pixels, or one of {', '.join(SHAPES)}. For a paper: column, page or 85x60mm."),
    "fps": ("NUMBER", "Frames per second."),
    "duration": ("SECONDS", "Length of the film."),
    "theme": ("", "Dark or light."),
    "palette": ("", "Colours of negative and positive values; colorblind is orange and blue."),
    "text": ("", "Large has nothing under 22 px at 1280x720, and shows fewer things."),
    "lang": ("", "English or Simplified Chinese."),
    "background": ("COLOUR", 'The slide\'s own colour, such as "#0b1e3a". Picks the theme to suit.'),
    "title": ("TEXT", "Instead of the recorded title."),
    "color_limit": ("auto|NUMBER", "The value at the ends of the legend; 6 is plain sigmoid(value)."),
    "pace": ("", "Adaptive spends the frames where the run changes."),
    "edges": ("", "What lines, dots and the map show. Outputs is for the map alone."),
    "nodes": ("", "Activations draws each neuron as a picture of what it answers to."),
    "example": ("NAME|INDEX", "The probe's example that inside and attention follow."),
    "max_units": ("N", "Units drawn per layer, or heads. By default 12 of any layer wider than 16."),
    "layers": ("PATTERNS", 'Layers to draw, such as "encoder.*,head".'),
    "metrics": ("NAMES", "Metrics to chart instead of loss and accuracy."),
    "main": ("NAME", f"The large panel: {', '.join(PANELS)}, or any logged name."),
    "panels": ("NAMES", "The small panels, in order: the same names, or none."),
    "seeds": ("", "Runs that differ only in their seed: their mean and range, or each alone."),
    "captions": ("", "Mark and caption milestones."),
    "bare": ("", "Leave out the title, the counter and the captions."),
    "max_file_size": ("SIZE", "Reduce each film until it fits, such as 2MB."),
    "at": ("STEPS", "For stills: the steps to show, such as 500 or 0,500,last."),
}


def look_flags[F: Callable[..., Any]](*names: str, without: tuple[str, ...] = ()) -> Callable[[F], F]:
    """Add the named flags, or all of them. A flag that is not given arrives as None."""

    def decorate(command: F) -> F:
        for name in reversed(names or _FLAGS):
            if name not in without:
                command = _look_flag(name)(command)
        return command

    return decorate


def _look_flag[F: Callable[..., Any]](name: str) -> Callable[[F], F]:
    metavar, text = _FLAGS[name]
    default, flag = getattr(Options, name), name.replace("_", "-")
    if name == "captions":
        return click.option(f"--{flag}/--no-{flag}", default=default, help=text)
    if name == "bare":
        return click.option("--bare", is_flag=True, help=text)
    shown = "x".join(map(str, default)) if name == "size" else default
    if isinstance(shown, str | int | float):
        text += f"  [default: {shown}]"
    return click.option(f"--{flag}", metavar=metavar or "|".join(CHOICES[name]), help=text)


def checked(options: dict[str, Any]) -> dict[str, Any]:
    """Fail on a bad flag as a usage error, before anything heavy is imported."""
    try:
        parse_options(**options)
    except NetvizError as error:
        raise click.UsageError(str(error)) from error
    return options


def deck_flags[F: Callable[..., Any]](command: F) -> F:
    video = click.option("--video", is_flag=True, help="Put MP4 films in the deck, which can be paused.")
    template = click.option(
        "--template", metavar="FILE", help="Add the slides to a copy of this .pptx or .potx."
    )
    slides = click.option("--slides", metavar="NAMES", help="Only these slides of the deck, in this order.")
    return slides(template(video(command)))
