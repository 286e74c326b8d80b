"""The public functions that give the numbers behind the `attention` and `space` panels."""

import os

from netviz.analysis.inside.attention import Attention, attention_of
from netviz.analysis.projection import Projection, projection
from netviz.runfile.loading import as_run
from netviz.runfile.run import Run


def attention(run: str | os.PathLike[str] | Run) -> Attention:
    """Each head's attention on the probe's first examples, at `.steps`.

    `.layers` gives (moments, examples, heads, queries, keys) by the name of the module, and `.rows` each
    example's index in your data. Text is cut to its first 32 tokens. An image keeps all its keys.
    """
    return attention_of(as_run(run))


def project(run: str | os.PathLike[str] | Run) -> Projection:
    """The points that the `space` panel draws: `.points` is (moments, examples, 2) at `.steps`.

    `.rows` gives each example's place among the probe's rows, or for an embedding each token's id.
    """
    return projection(as_run(run))
