"""The report as a PowerPoint deck: the film, early against late, the curves and the verdict."""

from collections.abc import Sequence
from dataclasses import replace
from math import ceil

from netviz.analysis.curves import charts
from netviz.console import tell
from netviz.drawing.map.panel import MapPanel
from netviz.drawing.network.panel import NetworkPanel
from netviz.drawing.panels.choice import SIDE_PANELS
from netviz.drawing.scene import Panel
from netviz.drawing.theme import choose_theme
from netviz.options import Options
from netviz.reports import pictures
from netviz.reports.findings import shown_findings
from netviz.reports.slides import BODY, SLIDE, Slides
from netviz.runfile.run import Run
from netviz.wording.curves import left_out, measure_name, step_and_epoch
from netviz.wording.findings import finding_caption
from netviz.wording.milestones import caption, detail, marked_caption
from netviz.wording.runs import default_title, description
from netviz.wording.verdict import caveats, summaries, verdict_table
from netviz.words import first_few, listed, tr


def deck(runs: Sequence[Run], options: Options, commands: Sequence[str]) -> bytes:
    made = Deck(runs, options)
    stills = pictures.early_and_late(runs, options)  # before the film, so that a bad `at` fails at once
    made.add_film()
    for still in stills:
        made.add_still(still)
    made.add_curves()
    made.add_findings()
    made.add_verdict(commands)
    return made.slides.save()


class Deck:
    """A report's slides, added one by one."""

    def __init__(self, runs: Sequence[Run], options: Options) -> None:
        self._runs, self._options, self._theme = runs, options, choose_theme(options)
        self._title = options.title or default_title(runs)
        self._found = found = summaries(runs)
        self._networks = [summary.named(", ".join(description(summary.run)) + ".") for summary in found]
        self._headlines = [summary.named(summary.headline) for summary in found]
        self._events = [
            s.named(
                tr("Step {step:,}: {caption}. {detail}", step=e.step, caption=caption(e), detail=detail(e))
            )
            for s in found
            for e in s.milestones
        ]
        self.slides = Slides(self._title, self._theme)

    def _key(self, main: Panel) -> list[str]:
        """How to read the large panel, where it does not say so itself."""
        if isinstance(main, MapPanel):
            return [
                tr("A cell is a layer, a column is a repeated block, and the data runs from left to right.")
            ]
        key = {
            "weights": tr("A column is a layer. A line's colour and width show a weight."),
            "change": tr("A column is a layer. A line's colour and width show how far a weight has moved."),
            "gradients": tr("A column is a layer. A line's colour and width show a weight's gradient."),
        }[self._options.edges]
        return [key] if isinstance(main, NetworkPanel) else []

    def add_film(self) -> None:
        film = pictures.film(self._runs, replace(self._options, title=""), ".gif")
        notes = [
            *self._networks,
            *self._key(film.scene.panels[0]),
            tr("The film loops during the slide show."),
        ]
        if self._options.pace == "adaptive":
            notes.append(tr("It slows down where most changes, so watch the step counter."))
        self.slides.add(self._title, [*notes, *self._events])
        alt = tr(
            "{title}: an animation of training from step {first:,} to {last:,}.",
            title=self._title,
            first=film.steps[0],
            last=film.steps[-1],
        )
        self.slides.picture(film.data, " ".join([alt, *self._headlines]))

    def add_still(self, still: pictures.Still) -> None:
        advice = tr("Positions never move, so compare place by place.")
        self.slides.add(tr("Early against late"), [f"{still.caption}.", *self._key(still.main), advice])
        self.slides.picture(still.png, " ".join([f"{still.caption}.", *self._networks]))

    def add_curves(self) -> None:
        runs, options = self._runs, self._options
        if not (shown := charts(runs, options.metrics, SIDE_PANELS)):
            return
        tell(left_out(runs, shown) if options.metrics is None else "")
        names = listed(map(measure_name, shown))
        self.slides.add(
            tr("The curves: {names}", names=names),
            [tr("The figures are the last values recorded."), *self._events],
        )
        marks = self._found[0].milestones if options.captions and len(runs) == 1 else []
        lines = [(marked_caption(mark), 14, self._theme.text) for mark in marks]
        rows = ceil(len(lines) / 2)
        foot = BODY.inset(top=max(BODY.height / 2, BODY.height - 40 * rows))
        picture = pictures.curves(runs, shown, marks, options, foot.height / SLIDE.height)
        self.slides.picture(
            picture, " ".join([tr("Curves of {names} by step.", names=names), *self._headlines])
        )
        left, right = foot.inset(top=12).columns([1, 1], 16)
        self.slides.text(left, lines[:rows])
        self.slides.text(right, lines[rows:])

    def add_findings(self) -> None:
        theme, (words, picture) = self._theme, BODY.inset(top=20).columns([5, 6], 30)
        for shown in shown_findings(self._found, self._options):
            found, title = shown.finding, self._found[shown.run].named(shown.title)
            advice = tr("Try: {advice}", advice=found.advice)
            self.slides.add(title, [found.evidence, advice])
            where = " · ".join([step_and_epoch(self._runs, found.step), first_few(found.layers, 6)]).strip(
                " ·"
            )
            self.slides.text(
                words,
                [(where, 15, theme.muted), (found.evidence, 20, theme.text), (advice, 20, theme.accuracy)],
            )
            self.slides.picture(shown.png, found.evidence, picture)

    def add_verdict(self, commands: Sequence[str]) -> None:
        slides, theme, count = self.slides, self._theme, len(self._runs)
        notes, table = caveats(self._found), verdict_table(self._found)
        again = [tr("To make this again:"), *commands]
        slides.add(tr("Verdict"), [*self._headlines, *notes, *again])
        size, colours, top = (24, (theme.text,), 84) if count == 1 else (16, theme.series, 14 + 34 * count)
        lines = [(text, size, colours[number]) for number, text in enumerate(self._headlines)]
        causes = [s.named(finding_caption(s.run, f.symptom)) for s in self._found for f in s.faults[:1]]
        if causes:
            lines.insert(0, (tr("Likely cause: {causes}", causes="; ".join(causes)), size, theme.text))
            top += 56
        slides.text(BODY.inset(bottom=BODY.height - top), lines)
        foot = BODY.inset(top=BODY.height - 10 - 30 * len(notes))
        if table.rows:
            spare = max(foot.height + 8, BODY.height - top - 100 * (len(table.rows) + 1))
            slides.table(
                BODY.inset(top=top, bottom=spare),
                table,
                tr("The final figures: {names}", names=", ".join(table.rows)),
            )
        slides.text(foot, [(note, 15, theme.muted) for note in notes])
