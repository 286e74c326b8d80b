"""How much each encoder may lose. A size budget raises `coarseness` from 0."""

PRESET = "superfast"
X264 = "mbtree=1:rc-lookahead=10:bframes=0:weightp=0:scenecut=0:keyint=100"
"""Nothing in the picture travels, so searching for motion is wasted, while looking ahead halves the file."""
CRF = 20
TOLERANCE = 14


def crf(coarseness: int) -> int:
    """x264's constant rate factor."""
    return CRF + 5 * coarseness


def tolerance(coarseness: int) -> int:
    """How far, of 255 in any channel, a GIF's pixel may lag its true colour before the last frame."""
    return TOLERANCE * (1 + coarseness)
