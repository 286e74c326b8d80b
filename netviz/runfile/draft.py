"""Writing the .npz. Its first member is the snapshots, so they can go to their final place as they come."""

from collections.abc import Mapping
from contextlib import closing
from io import BytesIO
from pathlib import Path
from typing import Any
from zipfile import ZipFile, ZipInfo

from numpy.lib import format as npy
from zlib_ng.zlib_ng import crc32, crc32_combine

from netviz.arrays import Array
from netviz.files import UnbufferedFile, atomic_write
from netviz.runfile.header import Header, encode_header
from netviz.runfile.table import Table, blocks, raw

FIRST_ROW = 191
"""Room is left for the member's zip header and its .npy header, which wait for the number of rows."""

Tables = Mapping[str, Table | Array]


class Draft:
    def __init__(self, path: Path) -> None:
        self._path, self._file = path, UnbufferedFile(path, "w")
        self._file.seek(FIRST_ROW)
        self.rows = self.size = self._crc = 0

    def add(self, snapshots: Array) -> int:
        """Returns the checksum of these rows."""
        data = raw(snapshots)
        crc = crc32(data)
        self._file.put(data)
        self._crc = crc32_combine(self._crc, crc, snapshots.nbytes)
        self.rows, self.size = self.rows + len(snapshots), self.size + snapshots.nbytes
        return crc

    def finish(self, header: Header, tables: Tables) -> None:
        """`tables["snapshots"]` is what was added. Its rows stay readable if this fails halfway."""
        first, layout = ZipInfo("snapshots.npy"), _layout(tables["snapshots"])
        first.header_offset, first.CRC = 0, crc32_combine(crc32(layout), self._crc, self.size)
        first.file_size = first.compress_size = len(layout) + self.size
        rest = {"header": encode_header(header), **tables}
        del rest["snapshots"]
        with self._path.open("r+b") as file:
            file.write(first.FileHeader(zip64=True) + layout)
            assert file.tell() == FIRST_ROW
            file.seek(FIRST_ROW + self.size)
            with ZipFile(file, "w") as archive:
                archive.filelist.append(first)
                for name, table in rest.items():
                    _add_member(archive, name, table)

    def close(self) -> None:
        self._file.close()

    def reopen(self) -> None:
        self._file = UnbufferedFile(self._path, "r+")
        self._file.seek(FIRST_ROW + self.size)


def save(path: Path | str, header: Header, tables: Tables) -> None:
    """Write a run, whole or not at all. The same run always gives the same bytes."""
    with atomic_write(Path(path)) as temporary, closing(Draft(temporary)) as draft:
        for block in blocks(tables["snapshots"]):
            draft.add(block)
        draft.finish(header, tables)


def _add_member(archive: ZipFile, name: str, table: Table | Array) -> None:
    with archive.open(ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
        member.write(_layout(table))
        member.writelines(map(raw, blocks(table)))


def _layout(table: Table | Array) -> bytes:
    fields: dict[str, Any] = {"descr": table.dtype.str, "fortran_order": False, "shape": table.shape}
    npy.write_array_header_1_0(layout := BytesIO(), fields)
    return layout.getvalue()
