"""Opening a file on Windows so that others may still rename and remove it, as they may elsewhere."""

import ctypes
import msvcrt
import os
import sys
from ctypes import wintypes

assert sys.platform == "win32"

READ, SHARE_ALL, OPEN_EXISTING = 0x8000_0000, 0b111, 3

_create_file = ctypes.WinDLL("kernel32", use_last_error=True).CreateFileW
_create_file.restype = wintypes.HANDLE


def open_shared(path: str, flags: int) -> int:
    """Open a file to read, as an `opener` for `open`."""
    handle = _create_file(os.fspath(path), wintypes.DWORD(READ), SHARE_ALL, None, OPEN_EXISTING, 0, None)
    if handle == wintypes.HANDLE(-1).value:
        raise ctypes.WinError(ctypes.get_last_error())
    return msvcrt.open_osfhandle(handle, flags)
