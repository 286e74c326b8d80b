"""Artists with a fast path for films. Anywhere else they draw the ordinary way, as true vectors."""

from typing import TypeGuard

from matplotlib.artist import Artist
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_agg import RendererAgg


def filming(renderer: RendererBase, artist: Artist) -> TypeGuard[RendererAgg]:
    """Only the frame loop animates artists, and there size and background never change."""
    return artist.get_animated() and isinstance(renderer, RendererAgg)
