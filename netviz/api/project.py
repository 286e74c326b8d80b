"""The public function that gives the points of the `space` panel."""

import os

from netviz.analysis.projection import Projection, projection
from netviz.runfile.loading import load
from netviz.runfile.run import Run


def project(run: str | os.PathLike[str] | Run) -> Projection:
    """The points that the `space` panel draws: `.points` is (moments, examples, 2) at `.steps`.

    `.rows` gives each example's place among the probe's rows, or for an embedding each token's id.
    """
    return projection(run if isinstance(run, Run) else load(run))
