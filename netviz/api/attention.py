"""The public function that gives the numbers of the `attention` panel."""

import os

from netviz.analysis.inside.attention import Attention, attention_of
from netviz.runfile.loading import load
from netviz.runfile.run import Run


def attention(run: str | os.PathLike[str] | Run) -> Attention:
    """Each head's attention on the probe's first examples, at `.steps`.

    `.layers` gives (moments, examples, heads, queries, keys) by the name of the module, and `.rows` each
    example's index in your data. Text is cut to its first 32 tokens. An image keeps all its keys.
    """
    return attention_of(run if isinstance(run, Run) else load(run))
