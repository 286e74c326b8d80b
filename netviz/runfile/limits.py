"""Sizes past which a run is refused. All are well above real use."""

MAX_HEADER_BYTES = 64_000_000
MAX_NODES = 20_000
MAX_METRICS = 10_000
MAX_AXIS = 2**31
MAX_STEP = 2**53
MAX_UNPACKED_BYTES = 4_000_000_000
"""For a run that was saved again with compression. A stored one is read in place and has no limit."""
