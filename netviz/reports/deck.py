"""The report as a PowerPoint deck: the film, early against late, the curves and the verdict."""

from collections.abc import Sequence
from dataclasses import replace
from math import ceil

from netviz.analysis.curves import charts
from netviz.drawing.header import default_title, describe
from netviz.drawing.theme import Theme, choose_theme
from netviz.options import Options
from netviz.reports import pictures
from netviz.reports.provenance import commands
from netviz.reports.slides import BODY, SLIDE, Slides
from netviz.reports.summary import Summary, caveats, summaries, verdict_table
from netviz.runfile.run import Run

_READING = {
    "weights": "A line's colour and width show its weight, and a dot's colour its bias.",
    "change": "Colour and width show how far each weight has moved since the start.",
    "gradients": "Colour and width show the gradient of each weight.",
}


def deck(runs: Sequence[Run], options: Options) -> bytes:
    title, theme, found = options.title or default_title(runs), choose_theme(options), summaries(runs)
    aspect, slides = options.size[0] / options.size[1], Slides(title, theme)
    networks = [summary.named(f"{describe(summary.run)}.") for summary in found]
    headlines = [summary.named(summary.headline) for summary in found]
    events = [s.named(f"Step {e.step:,}: {e.text}. {e.detail}") for s in found for e in s.milestones]
    reading = f"A column is a layer. {_READING[options.edges]}"

    stages = pictures.stages(runs, options)
    film = pictures.film(runs, replace(options, title=""), ".gif")
    pace = "It slows down where most changes, so watch the step counter." * (options.pace == "adaptive")
    slides.add(title, [*networks, reading, f"The film loops during the slide show. {pace}", *events])
    span = f"from step {film.steps[0]:,} to step {film.steps[-1]:,}"
    slides.picture(film.data, aspect, " ".join([f"{title}: an animation of training {span}.", *headlines]))

    for stage in stages:
        slides.add(
            "Early against late",
            [f"{stage.caption}.", reading, "Positions never move, so compare line by line."],
        )
        slides.picture(stage.png, aspect, " ".join([f"{stage.caption}.", *networks]))

    if shown := charts(runs, options.metrics):
        marks = found[0].milestones if options.captions and len(runs) == 1 else []
        names = " and ".join(chart.name for chart in shown)
        key = "The figures are the last values recorded." + " Triangles mark the milestones." * bool(marks)
        slides.add(f"The curves: {names}", [key, *events])
        alt = " ".join([f"Curves of {names} {span}.", *headlines])
        listed = [(f"▼ step {mark.step:,}: {mark.text}", 14, theme.text) for mark in marks]
        rows = ceil(len(listed) / 2)
        foot = BODY.inset(top=BODY.height - min(BODY.height / 2, 40 * rows))
        slides.picture(pictures.curves(runs, shown, marks, options, foot.height / SLIDE.height), aspect, alt)
        for rect, lines in zip(
            foot.inset(top=12).columns([1, 1], 16), (listed[:rows], listed[rows:]), strict=True
        ):
            if lines:
                slides.text(rect, lines)

    slides.add(
        "Verdict", [*headlines, *caveats(found), "To make this again:", *commands(runs, options, ".pptx")]
    )
    _verdict(slides, found, theme)
    return slides.save()


def _verdict(slides: Slides, found: Sequence[Summary], theme: Theme) -> None:
    alone, notes, table = len(found) == 1, caveats(found), verdict_table(found)
    colours = [theme.text] if alone else theme.series
    lines = [(s.named(s.headline), 24 if alone else 16, c) for s, c in zip(found, colours, strict=False)]
    top, foot = 84 if alone else 14 + 34 * len(found), 10 + 30 * len(notes)
    slides.text(BODY.inset(bottom=BODY.height - top), lines)
    middle = BODY.inset(top=top, bottom=foot + 8)
    if table.rows:
        spare = max(0, middle.height - 100 * (len(table.rows) + 1))
        slides.table(middle.inset(bottom=spare), table, "The final figures: " + ", ".join(table.rows))
    if notes:
        slides.text(BODY.inset(top=BODY.height - foot), [(note, 15, theme.muted) for note in notes])
