"""The end of a recording: from its journal and its draft to the finished file."""

from contextlib import closing
from dataclasses import replace

from netviz.runfile.draft import Draft, save
from netviz.runfile.journal import read_journal
from netviz.runfile.paths import Files
from netviz.runfile.table import open_source
from netviz.runfile.writing.schedule import thinned


def finish_file(files: Files, draft: Draft | None, *, thin: bool) -> None:
    """The journal goes only once the run stands whole in its place. After a failed write, `draft` is None."""
    with closing(open_source(files.journal)) as records, closing(open_source(files.draft)) as snapshots:
        header, tables = read_journal(records, snapshots, check=draft is None)
        count = len(tables.get("steps", ()))
        kept = thinned(tables) if thin and count else tables
        # A run that holds just the draft's snapshots is spared a copy.
        in_place = draft and count and count == len(kept["steps"]) == draft.rows
        if draft and in_place:
            draft.finish(header, kept)
        elif count:
            save(files.run, header if draft else replace(header, state="interrupted"), kept)
    if in_place:
        files.draft.replace(files.run)
    files.journal.unlink()
    files.draft.unlink(missing_ok=True)
