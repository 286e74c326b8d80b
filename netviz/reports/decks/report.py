"""The report as a PowerPoint deck: the film, early against late, the curves and the verdict."""

from collections.abc import Callable, Sequence
from functools import partial
from math import ceil
from pathlib import Path

from netviz.analysis.curves import charts
from netviz.basics.console import tell
from netviz.basics.messages import comma_list, first_few, keyword, listed, sentences, tr
from netviz.drawing.geometry import Rect
from netviz.drawing.map.panel import MapPanel
from netviz.drawing.network.panel import NetworkPanel
from netviz.drawing.panels.choice import SIDE_PANELS
from netviz.drawing.panels.landscape import LandscapePanel
from netviz.drawing.scene import Panel
from netviz.errors import NetvizError
from netviz.options import Options
from netviz.reports import pictures
from netviz.reports.decks import SLIDES
from netviz.reports.decks.slides import Line, Slides
from netviz.reports.findings import shown_findings
from netviz.runfile.run import Run
from netviz.wording.comparison import comparison
from netviz.wording.curves import left_out, measure_name, step_and_epoch
from netviz.wording.findings import finding_caption
from netviz.wording.milestones import caption, detail, marked_caption
from netviz.wording.runs import default_title, description
from netviz.wording.verdict import caveats, summaries, verdict_table


def deck(
    runs: Sequence[Run],
    options: Options,
    commands: Sequence[str],
    template: Path | None,
    video: bool,
    names: Sequence[str] = (),
) -> bytes:
    """A deck of the slides with these `names`, or else of all that the runs give."""
    made = Deck(runs, options, template)
    wanted = names or SLIDES
    # Before the film, so that a bad `at` fails at once.
    stills = pictures.early_and_late(runs, made.slides.options) if "early-late" in wanted else []
    adders: dict[str, Callable[[], None]] = {
        "film": partial(made.add_film, video),
        "early-late": partial(made.add_stills, stills),
        "curves": made.add_curves,
        "findings": made.add_findings,
        "verdict": partial(made.add_verdict, commands),
    }
    empty = []
    for name in wanted:
        before = made.slides.added
        adders[name]()
        if made.slides.added == before:
            empty.append(name)
    if names and empty:
        remark = f"There is nothing to show for {', '.join(empty)}"
        if not made.slides.added:
            raise NetvizError(
                f"{remark}, so there would be no new slide. Choose others with {keyword('slides')}."
            )
        tell(f"{remark}, so the deck has no such slide.")
    return made.slides.save()


class Deck:
    """A report's slides, added one by one."""

    def __init__(self, runs: Sequence[Run], options: Options, template: Path | None) -> None:
        self._runs, self._title = runs, options.title or default_title(runs)
        self.slides = slides = Slides(self._title, options, template)
        self._options, self._theme = slides.options, slides.theme
        self._found = found = summaries(runs)
        self._networks = [
            summary.named(tr("{sentence}.", sentence=comma_list(description(summary.run))))
            for summary in found
        ]
        self._headlines = [summary.named(summary.headline) for summary in found]
        self._events = [
            s.named(
                tr("Step {step:,}: {caption}. {detail}", step=e.step, caption=caption(e), detail=detail(e))
            )
            for s in found
            for milestone in s.milestones
            for e in milestone.apart
        ]

    def _key(self, main: Panel) -> list[str]:
        """How to read the large panel, where it does not say so itself."""
        if isinstance(main, LandscapePanel):
            return [tr("Each place is one choice of the parameters, and its shade is the loss there.")]
        if isinstance(main, MapPanel):
            return [
                tr("A cell is a layer, a column is a repeated block, and the data runs from left to right.")
            ]
        if not isinstance(main, NetworkPanel):
            return []
        key = {
            "weights": tr("A column is a layer. A line's colour and width show a weight."),
            "change": tr("A column is a layer. A line's colour and width show how far a weight has moved."),
            "gradients": tr("A column is a layer. A line's colour and width show a weight's gradient."),
        }[self._options.edges]
        return [key]

    def add_film(self, video: bool) -> None:
        film = pictures.film(self._runs, self._options, ".mp4" if video else ".gif")
        playing = (
            tr("Click the film to play or pause it.")
            if video
            else tr("The film loops during the slide show.")
        )
        notes = [*self._networks, *self._key(film.scene.panels[0]), playing]
        if self._options.pace == "adaptive":
            notes.append(tr("It slows down where most changes, so watch the step counter."))
        self.slides.add(self._title, [*notes, *self._events])
        alt = tr(
            "{title}: an animation of training from step {first:,} to {last:,}.",
            title=self._title,
            first=film.steps[0],
            last=film.steps[-1],
        )
        alt = sentences([alt, *self._headlines])
        if video:
            self.slides.video(film.data, pictures.still(film.scene, film.scene.end), alt)
        else:
            self.slides.picture(film.data, alt)

    def add_stills(self, stills: Sequence[pictures.Still]) -> None:
        advice = tr("Positions never move, so compare place by place.")
        for still in stills:
            sentence = tr("{sentence}.", sentence=still.caption)
            self.slides.add(tr("Early against late"), [sentence, *self._key(still.scene.panels[0]), advice])
            self.slides.picture(still.png, sentences([sentence, *self._networks]))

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
        body = self.slides.body
        lines = [(marked_caption(mark), 14, self._theme.text) for mark in marks]

        def height(rows: int) -> float:
            halves = lines[:rows], lines[rows : 2 * rows]
            return 12 + max(self.slides.height(half, body.width / 2 - 8) for half in halves)

        rows = ceil(len(lines) / 2)
        most_share = 0.3 if options.text == "large" else 0.45
        while rows and height(rows) > most_share * body.height:
            rows -= 1  # the notes have them all
        above = body.inset(bottom=height(rows))
        foot = body.inset(top=body.height - height(rows) + 8)
        picture = pictures.curves(runs, shown, marks[: 2 * rows], self._options_for(above))
        alt = sentences([tr("Curves of {names} by step.", names=names), *self._headlines])
        self.slides.picture(picture, alt, above)
        left, right = foot.columns([1, 1], 16)
        self.slides.text(left, lines[:rows])
        self.slides.text(right, lines[rows : 2 * rows])

    def add_findings(self) -> None:
        theme, body = self._theme, self.slides.body.inset(top=14)
        words, picture = body.columns([5, 6], 30) if body.width > body.height else body.rows([2, 3], 20)
        picture = picture.inset(bottom=max(0, picture.height - 0.85 * picture.width))
        for shown in shown_findings(self._found, self._options_for(picture)):
            found, title = shown.finding, self._found[shown.run].named(shown.title)
            advice = tr("Try: {advice}", advice=found.advice)
            self.slides.add(title, [found.evidence, advice])
            where = " · ".join(
                filter(None, [step_and_epoch(self._runs, found.step), first_few(shown.layers, 6)])
            )
            self.slides.text(
                words,
                [(where, 15, theme.muted), (found.evidence, 20, theme.text), (advice, 20, theme.accuracy)],
            )
            self.slides.picture(shown.png, found.evidence, picture)

    def add_verdict(self, commands: Sequence[str]) -> None:
        slides, theme, body = self.slides, self._theme, self.slides.body
        notes, table = caveats(self._found), verdict_table(self._found)
        compared = list(filter(None, [comparison(self._runs)]))
        slides.add(tr("Verdict"), [*compared, *self._headlines, *notes, tr("To make this again:"), *commands])
        size, colours = (24, (theme.text,)) if len(self._runs) == 1 else (16, theme.series)
        lines = [(text, size, colours[number]) for number, text in enumerate(self._headlines)]
        lines = [*((text, size + 4, theme.text) for text in compared), *lines]
        causes = [s.named(finding_caption(s.run, f.symptom)) for s in self._found for f in s.faults[:1]]
        if causes:
            lines.insert(0, (tr("Likely cause: {causes}", causes=tr("; ").join(causes)), size, theme.text))
        remarks: list[Line] = [(note, 15, theme.muted) for note in notes]
        top = slides.height(lines, body.width) + 14
        rows = len(table.rows) + 1
        while remarks and top + slides.height(remarks, body.width) + 38 * rows > body.height:
            remarks.pop()  # the notes have them all
        foot = slides.height(remarks, body.width) + 10
        slides.text(body.inset(bottom=body.height - top), lines)
        if table.rows and body.height - top - foot > 28 * rows:
            alt = tr("The final figures: {names}", names=comma_list(table.rows))
            slides.table(
                body.inset(top=top, bottom=max(foot + 8, body.height - top - 100 * rows)), table, alt
            )
        slides.text(body.inset(top=body.height - foot), remarks)

    def _options_for(self, rect: Rect) -> Options:
        return self._options.for_part(rect.width, rect.height, detail=1.5)
