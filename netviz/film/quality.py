"""How much each encoder may lose. A size budget raises `coarseness` from 0."""

PRESET = "ultrafast"
QUANTIZER = 22
TOLERANCE = 16


def x264(coarseness: int = 0) -> str:
    """Nothing in the picture travels, so the preset's search for motion is enough. The tools that make
    still detail small are turned back on, and a key frame every 100 keeps scrubbing quick."""
    return f"qp={QUANTIZER + 5 * coarseness}:cabac=1:8x8dct=1:deblock=0,0:keyint=100"


def tolerance(coarseness: int) -> int:
    """How far, of 255 in any channel, a GIF's pixel may lag its true colour before the last frame."""
    return TOLERANCE * (1 + coarseness)
