"""The report as one HTML file that needs nothing else."""

from base64 import b64encode
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from jinja2 import Environment, PackageLoader, StrictUndefined

from netviz import __version__
from netviz.analysis.curves import charts
from netviz.analysis.timeline import Clock
from netviz.basics.console import tell
from netviz.basics.messages import sentences, tr
from netviz.drawing.plot import Axis
from netviz.drawing.theme import LIGHT, Theme, choose_theme
from netviz.film.outputs import Target, WrittenFile
from netviz.options import Options
from netviz.reports import pictures
from netviz.reports.findings import shown_findings
from netviz.reports.layers import layer_plots
from netviz.reports.mistakes import mistake_cards
from netviz.reports.plots import SIDE, curve_plot, time_ticks
from netviz.reports.questions import pack
from netviz.reports.settings import settings
from netviz.runfile.run import Run
from netviz.wording.comparison import comparison
from netviz.wording.curves import left_out, step_and_epoch
from netviz.wording.milestones import caption, detail
from netviz.wording.runs import default_title
from netviz.wording.verdict import caveats, summaries, verdict_table

MOST_CHARTS = 12
OPEN_LAYERS = 6
"""Shown at once; the rest are a click away."""
FINDING = 640, 400

# Charts name their colours by CSS variables, so that the style sheet can swap them for print.
_VARIABLES = replace(
    LIGHT, muted="var(--muted)", series=tuple(f"var(--s{n})" for n in range(len(LIGHT.series)))
)


def page(
    runs: Sequence[Run], options: Options, commands: Sequence[str], films: Sequence[Target]
) -> tuple[bytes, list[WrittenFile]]:
    """The page, and the `films` that were written in the same pass as its own."""
    stages = pictures.early_and_late(runs, options)
    film = pictures.film(runs, options, ".mp4", films)
    found = summaries(runs)
    clock = Clock(runs)
    theme = choose_theme(options)
    questions = pack(film, found)
    across = Axis(clock.first, max(clock.last, clock.first + 1), whole=True)
    names = [summary.label for summary in found]
    shown = charts(runs, options.metrics, MOST_CHARTS)
    tell(left_out(runs, shown) if options.metrics is None else "")
    plots = [curve_plot(chart, across, _VARIABLES, names, film.steps) for chart in shown]
    events = [
        (min(bisect_left(film.steps, event.step), len(film.steps) - 1), event, number)
        for number, summary in enumerate(found)
        for event in summary.milestones
    ]
    written = list(map(film.scene.words, film.times))
    counter = partial(step_and_epoch, runs)
    unit, ticks = time_ticks(runs, across)
    environment = Environment(
        loader=PackageLoader("netviz.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(tr=tr, caption=caption, detail=detail, counter=counter, unit=unit, ticks=ticks)
    environment.globals.update(image_areas=pictures.image_areas, pieces=pictures.pieces)
    environment.filters["sentences"] = sentences
    environment.filters["base64"] = lambda data: b64encode(data).decode()
    text = environment.get_template("report.html").render(
        title=options.title or default_title(runs),
        dark=theme.is_dark,
        options=options,
        version=__version__,
        screen=_colours(theme),
        paper=_colours(LIGHT),
        side=SIDE,
        across=across,
        open_layers=max(2, OPEN_LAYERS // len(runs)),
        film=film,
        longest_words=max(written, key=len),
        charted=[chart.name for chart in shown],
        questions=questions,
        findings=shown_findings(found, replace(options, text="normal").for_part(*FINDING, detail=1.5)),
        player={
            "fps": options.fps,
            "steps": film.steps,
            "times": [round(t, 2) for t in film.times],
            "span": [across.low, across.high],
            "pictures": questions.pictures,
            "words": {
                "at": tr("at step {step}", step="{step}"),
                "counters": list(map(counter, film.steps)),
                "written": written,
                "play": tr("Play"),
                "pause": tr("Pause"),
            },
            "places": across.share(film.steps).round(4).tolist(),
            "readouts": [readout.values for plot in plots for readout in plot.readouts],
        },
        plots=plots,
        summaries=found,
        comparison=comparison(runs),
        table=verdict_table(found),
        caveats=caveats(found),
        events=sorted(events, key=lambda event: event[1].step),
        stages=stages,
        logged=[pictures.logged(run, options) for run in runs],
        layers=[layer_plots(run, across, _VARIABLES, options.layers) for run in runs],
        mistakes=[mistake_cards(summary, len(runs)) for summary in found],
        settings=settings(runs),
        commands=commands,
    )
    return text.encode(errors="replace"), film.written


def _colours(theme: Theme) -> dict[str, str]:
    named = {name: getattr(theme, name) for name in ("background", "faint", "muted", "text")}
    return named | {f"s{number}": colour for number, colour in enumerate(theme.series)}
