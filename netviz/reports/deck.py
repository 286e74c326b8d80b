"""The report as a PowerPoint deck: the film, early against late, the curves and the verdict."""

from collections.abc import Sequence
from dataclasses import replace
from math import ceil

from netviz.analysis.curves import charts, left_out
from netviz.console import tell
from netviz.drawing.header import default_title, describe
from netviz.drawing.theme import choose_theme
from netviz.drawing.training import SIDE_PANELS
from netviz.options import Options
from netviz.reports import pictures
from netviz.reports.provenance import commands
from netviz.reports.slides import BODY, SLIDE, Slides
from netviz.reports.summary import caveats, summaries, verdict_table
from netviz.runfile.run import Run

_LINES = {"weights": "a weight", "change": "how far a weight has moved", "gradients": "a weight's gradient"}


def deck(runs: Sequence[Run], options: Options) -> bytes:
    talk = Deck(runs, options)
    stages = pictures.stages(runs, options)  # before the film, so that a bad --at fails at once
    talk.add_film()
    for stage in stages:
        talk.add_stage(stage)
    talk.add_curves()
    talk.add_verdict()
    return talk.slides.save()


class Deck:
    def __init__(self, runs: Sequence[Run], options: Options) -> None:
        self._runs, self._options, self._theme = runs, options, choose_theme(options)
        self._title = options.title or default_title(runs)
        self._found = found = summaries(runs)
        self._networks = [summary.named(f"{describe(summary.run)}.") for summary in found]
        self._headlines = [summary.named(summary.headline) for summary in found]
        self._events = [
            s.named(f"Step {e.step:,}: {e.text}. {e.detail}") for s in found for e in s.milestones
        ]
        self._key = f"A column is a layer. A line's colour and width show {_LINES[options.edges]}."
        self.slides = Slides(self._title, self._theme)

    def add_film(self) -> None:
        film = pictures.film(self._runs, replace(self._options, title=""), ".gif")
        notes = [*self._networks, self._key, "The film loops during the slide show."]
        if self._options.pace == "adaptive":
            notes.append("It slows down where most changes, so watch the step counter.")
        self.slides.add(self._title, [*notes, *self._events])
        alt = f"{self._title}: an animation of training from step {film.steps[0]:,} to {film.steps[-1]:,}."
        self.slides.picture(film.data, " ".join([alt, *self._headlines]))

    def add_stage(self, stage: pictures.Still) -> None:
        advice = "Positions never move, so compare line by line."
        self.slides.add("Early against late", [f"{stage.caption}.", self._key, advice])
        self.slides.picture(stage.png, " ".join([f"{stage.caption}.", *self._networks]))

    def add_curves(self) -> None:
        runs, options = self._runs, self._options
        if not (shown := charts(runs, options.metrics, SIDE_PANELS)):
            return
        tell(left_out(runs, shown) if options.metrics is None else "")
        names = " and ".join(chart.name for chart in shown)
        self.slides.add(f"The curves: {names}", ["The figures are the last values recorded.", *self._events])
        marks = self._found[0].milestones if options.captions and len(runs) == 1 else []
        lines = [(f"▼ step {mark.step:,}: {mark.text}", 14, self._theme.text) for mark in marks]
        rows = ceil(len(lines) / 2)
        foot = BODY.inset(top=max(BODY.height / 2, BODY.height - 40 * rows))
        picture = pictures.curves(runs, shown, marks, options, foot.height / SLIDE.height)
        self.slides.picture(picture, " ".join([f"Curves of {names} by step.", *self._headlines]))
        left, right = foot.inset(top=12).columns([1, 1], 16)
        self.slides.text(left, lines[:rows])
        self.slides.text(right, lines[rows:])

    def add_verdict(self) -> None:
        slides, theme, count = self.slides, self._theme, len(self._runs)
        notes, table = caveats(self._found), verdict_table(self._found)
        again = ["To make this again:", *commands(self._runs, self._options, ".pptx")]
        slides.add("Verdict", [*self._headlines, *notes, *again])
        size, colours, top = (24, (theme.text,), 84) if count == 1 else (16, theme.series, 14 + 34 * count)
        lines = [(text, size, colours[number]) for number, text in enumerate(self._headlines)]
        slides.text(BODY.inset(bottom=BODY.height - top), lines)
        foot = BODY.inset(top=BODY.height - 10 - 30 * len(notes))
        if table.rows:
            spare = max(foot.height + 8, BODY.height - top - 100 * (len(table.rows) + 1))
            slides.table(
                BODY.inset(top=top, bottom=spare), table, f"The final figures: {', '.join(table.rows)}"
            )
        slides.text(foot, [(note, 15, theme.muted) for note in notes])
