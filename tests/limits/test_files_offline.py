"""Input past each limit on files, frames, bands and lanes, given to the real commands.

Each has 256 MiB and 10 s of CPU to refuse it in.
"""

import io
import os
import re
import struct
import zipfile
import zlib

import numpy as np
import openpyxl
import pytest
import zstandard
from mcap.opcode import Opcode
from PIL import Image

from sorter.devices import reference_file
from sorter.records.mcap_records import CHUNK, HEAD, places
from sorter.sensing.references import RefusedError
from tests.limits import models
from tests.lines import ROOT, edited

GIB = 1 << 30


def hollow(path, size, start=b""):
    """It takes no room on the disk."""
    with path.open("wb") as file:
        file.write(start)
        file.truncate(size)
    return path


def deflated(piece, times):
    """Of a piece repeated, for the cost of one."""
    packer = zlib.compressobj(wbits=-15)
    return (packer.compress(piece) + packer.flush(zlib.Z_FULL_FLUSH)) * times + packer.flush()


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (("lanes = 1", "lanes = 65"), "lanes = 65"),
        (("lanes = 1", "lanes = 1_000_000_000"), "64"),
        (("width_px = 2592", "width_px = 16385"), "16384"),
        (("height_px = 2048", "height_px = 4_000_000_000"), "16384"),
        (("bands = 119", "bands = 16385"), "16384"),
        (("rate_per_s = 20.0", "rate_per_s = 10_001.0"), "10000"),
        (("lanes = 1", "lanes = 1" + "0" * 30), "more than 64 bits"),
        (("lanes = 1", "lanes = " + "[" * 100_000), "nested too deeply: at most 32"),
        (("lanes = 1", f"lanes = {'[' * 40}{']' * 40}"), "nested too deeply: at most 32"),
        (("lanes = 1", "a." * 100_000 + "a = 1"), "nested too deeply: at most 32"),
        (("lanes = 1", "".join(f"k{n} = 1\n" for n in range(5000))), "and 4800 more"),
    ],
    ids=lambda value: value[1][:30] if isinstance(value, tuple) else "",
)
def test_station_file_past_a_limit_is_refused(tmp_path, capped, edit, words):
    capped("check", edited(tmp_path, "plums", [edit])).refused(words)


def test_line_whose_frames_add_up_past_the_limit_is_refused(tmp_path, capped):
    one_each = ", ".join(f"{{ lanes = [{lane}] }}" for lane in range(1, 11))
    edits = [
        ("width_px = 1600", "width_px = 16384"),
        ("height_px = 640", "height_px = 16384"),
        ("mm_per_px = 0.15", "mm_per_px = 0.006"),
        ("BayerRG8", "RGB8"),
        ("{ lanes = [1, 2, 3, 4, 5] }, { lanes = [6, 7, 8, 9, 10] }", one_each),
    ]
    capped("check", edited(tmp_path, "ten-lane", edits)).refused("limit for a line is 32,768 MiB")


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("station.toml", "1048576"),
        ("recipe.toml", "1048576"),
        ("model.onnx", "at most 1,073,741,824 bytes"),
        ("side.data", "at most 1,073,741,824 bytes, with any side files"),
    ],
)
def test_lines_file_that_is_huge_or_endless_is_refused(tmp_path, capped, name, words):
    station = models.line(tmp_path)
    models.reading(tmp_path / "model.onnx", "side.data")
    file = hollow(tmp_path / name, 4 * GIB)
    capped("check", station).refused(words)
    file.unlink()
    os.mkfifo(file)
    capped("check", station).refused(name)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("a.csv", "at most 268,435,456 bytes"),
        ("a.jdx", "at most 268,435,456 bytes"),
        ("a.xlsx", "at most 67,108,864 bytes"),
        ("a.png", "at most 268,435,456 bytes"),
        ("a.hdr", "at most 8,388,608 bytes"),
        ("a.wls", "at most 8,388,608 bytes"),
        ("a.mcap", "not a trace"),
    ],
)
def test_data_file_that_is_huge_or_endless_is_refused(tmp_path, capped, name, words):
    capped("inspect", file := hollow(tmp_path / name, 4 * GIB)).refused(words)
    file.unlink()
    os.mkfifo(file)
    capped("inspect", file).refused(name)


def _bands(count):
    return [f"{400 + n / 100:.2f}" for n in range(count)]


TABLES = {
    "at most 200,000 rows": lambda: "id,500,600,700\n" + "a,1,2,3\n" * 200_001,
    "at most 1,000,000 lines": lambda: "id,500,600,700" + "\n" * 30_000_000,
    "at most 4,194,304 bytes a line": lambda: "id,500" + ",12" * 10_000_000,
    "at most 67,108,864 cells": lambda: "id,500,600,700\n" + ("," * 2**20 + "\n") * 65,
    "from 2 to 16384": lambda: f"id,{','.join(_bands(16_385))}\na{',1' * 16_385}\n",
    "at most 16,384": lambda: "".join(f"{nm},0.5\n" for nm in _bands(16_400)),
}


@pytest.mark.parametrize("words", TABLES)
def test_table_past_a_limit_is_refused(tmp_path, capped, words):
    (table := tmp_path / "a.csv").write_text(TABLES[words]())
    capped("inspect", table).refused(words)
    table.unlink()


def test_packed_spectrum_that_swells_is_refused(tmp_path, capped):
    (file := tmp_path / "a.jdx").write_text(
        "##TITLE=a\n##JCAMP-DX=4.24\n##XUNITS=NANOMETERS\n##FIRSTX=400\n##LASTX=900\n"
        "##NPOINTS=100\n##XYDATA=(X++(Y..Y))\n400A0s999999999\n##END=\n"
    )
    capped("inspect", file).refused("16,384")


SHEET = "xl/worksheets/sheet1.xml"


def workbook(path, parts, packing=zipfile.ZIP_DEFLATED):
    """A sound one, with these parts in place of its own."""
    openpyxl.Workbook().save(sound := io.BytesIO())
    with zipfile.ZipFile(sound) as old, zipfile.ZipFile(path, "w", packing) as new:
        for name, content in ({name: old.read(name) for name in old.namelist()} | parts).items():
            new.writestr(name, content)
    return path


def sheet(rows, before=""):
    space = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
    return f'{before}<worksheet xmlns="{space}"><sheetData>{rows}</sheetData></worksheet>'


def swelling(path, part, stated):
    """Marks a stored part as deflated, and as of that size."""
    content = bytearray(path.read_bytes())
    entry = content.rindex(part.encode()) - 46  # in the directory at its end
    struct.pack_into("<H", content, entry + 10, zipfile.ZIP_DEFLATED)
    struct.pack_into("<I", content, entry + 24, stated)
    path.write_bytes(content)
    return path


@pytest.mark.parametrize(("stated", "words"), [(GIB, "unpacked size"), (1000, "Bad CRC")])
def test_workbook_that_swells_is_refused_whatever_size_it_states(tmp_path, capped, stated, words):
    parts = {"[Content_Types].xml": deflated(b" " * 2**20, 1024)}
    book = workbook(tmp_path / "a.xlsx", parts, zipfile.ZIP_STORED)
    capped("inspect", swelling(book, "[Content_Types].xml", stated)).refused(words)


ENTITIES = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
WORKBOOKS = {
    "at most 4,000,000 cells": {
        SHEET: sheet("".join(f'<row r="{n}"><c r="XFD{n}"/></row>' for n in range(1, 300)))
    },
    "defines entities": {SHEET: sheet("&e9;", f'<!DOCTYPE a [<!ENTITY e0 "a">{ENTITIES}]>')},
    "at most 10,000": {f"part{n}": "" for n in range(10_001)},
}


@pytest.mark.parametrize("words", WORKBOOKS)
def test_workbook_past_a_limit_is_refused(tmp_path, capped, words):
    capped("inspect", workbook(tmp_path / "a.xlsx", WORKBOOKS[words])).refused(words)


def test_workbook_packed_by_a_method_with_no_bound_is_refused(tmp_path, capped):
    book = workbook(tmp_path / "a.xlsx", {}, zipfile.ZIP_BZIP2)
    capped("inspect", book).refused("packed as no spreadsheet program does")


def png(path, side, *chunks):
    head = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    framed = (
        struct.pack(">I", len(each) - 4) + each + struct.pack(">I", zlib.crc32(each))
        for each in (head, *chunks, b"IEND")
    )
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))
    return path


@pytest.mark.parametrize("side", [8001, 100_000])
def test_picture_that_swells_is_refused(tmp_path, capped, side):
    pixels = b"IDAT\x78\x9c" + deflated(bytes(2**20), 1024)
    capped("inspect", png(tmp_path / "a.png", side, pixels)).refused("at most 64,000,000 pixels")


def test_pictures_note_that_swells_is_refused(tmp_path, capped):
    note = b"zTXtnote\0\0\x78\x9c" + deflated(b" " * 2**20, 1024)
    capped("inspect", png(tmp_path / "a.png", 8, note)).refused("too large")


def test_small_picture_in_huge_tiles_is_refused(tmp_path, capped):
    Image.new("RGB", (8, 8)).save(path := tmp_path / "a.tif", compression="tiff_deflate")
    content = bytearray(path.read_bytes())
    for old, new in (273, 324), (279, 325), (278, 323), (284, 322):  # strips become tiles
        at = content.index(struct.pack("<H", old), struct.unpack_from("<I", content, 4)[0])
        struct.pack_into("<H", content, at, new)
        if new in (322, 323):
            struct.pack_into("<HII", content, at + 2, 4, 1, 16_384)
    path.write_bytes(content)
    capped("inspect", path).refused("tiles")


@pytest.mark.parametrize(
    ("lines", "bands", "samples", "words"),
    [
        (10, 16_385, 8, "16,384"),
        (50_000, 3, 10_000, "at most 1,073,741,824 values"),
        (100_001, 3, 8, "at most 100,000 lines"),
        (2, 3, 6_000_000, "of 16,777,216 values each"),
    ],
)
def test_cube_past_a_limit_is_refused(tmp_path, capped, lines, bands, samples, words):
    hollow(tmp_path / "a.raw", size := lines * bands * samples)
    (header := tmp_path / "a.hdr").write_text(
        f"ENVI\nlines = {lines}\nbands = {bands}\nsamples = {samples}\ninterleave = bil\n"
        "data type = 1\nwavelength = {500, 600, 700}\n"
    )
    room = {"room_mib": 256 + (size >> 20)}  # it is mapped, which takes addresses alone
    capped("predict", models.write(tmp_path / "m.onnx"), header, **room).refused(words)


@pytest.mark.parametrize("stated", [4 * GIB, 1000])
def test_traces_chunk_that_swells_counts_as_damage(tmp_path, capped, stated):
    golden = ROOT / "tests/simulator/replay/golden.mcap"
    with golden.open("rb") as file:
        end = max(each.at + each.length for each in places(file) if each.opcode == Opcode.CHUNK)
    head = zstandard.ZstdCompressor().compressobj()
    head = head.compress(bytes(2**17)) + head.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK)
    data = head + ((2**17 << 3 | 2).to_bytes(3, "little") + b"\0") * 2**15  # runs of zeros
    chunk = CHUNK.pack(0, 0, stated, 0, 4) + b"zstd" + struct.pack("<Q", len(data)) + data
    closing = HEAD.pack(Opcode.DATA_END, 4) + bytes(4)
    added = HEAD.pack(Opcode.CHUNK, len(chunk)) + chunk + closing
    (trace := tmp_path / "a.mcap").write_bytes(golden.read_bytes()[:end] + added)
    done = capped("inspect", trace)
    assert done.status == 0 and re.search(r"items +40\n.*cut +True", done.said, re.S), done


def test_references_that_are_huge_or_swell_or_run_code_are_refused(tmp_path):
    path = tmp_path / "a.npz"
    reference_file.save(path, reference_file.Stored())
    with np.load(path) as arrays:
        notes = arrays["notes"]
    np.savez_compressed(path, notes=notes)
    with pytest.raises(RefusedError, match="compressed"):
        reference_file.load(path)
    np.savez(path, notes=np.array([print], object))
    with pytest.raises(RefusedError, match="allow_pickle"):
        reference_file.load(path)
    with pytest.raises(RefusedError, match="limit of 1073741824 bytes"):
        reference_file.load(hollow(path, 4 * GIB))
