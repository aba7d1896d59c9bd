"""Spectra written as other programs would write them must be read exactly, or else refused.

An input only seeds the dice that choose the values and the dialect.
"""

import random
from itertools import groupby, pairwise

import numpy as np

from sorter.sensing import envi
from sorter.sensing.exports import read_export
from sorter.sensing.series import EVERY
from tests.fuzz.mutation import of_bytes
from tests.fuzz.target import saved, target, texts

TYPES = {1: "u1", 2: "i2", 3: "i4", 4: "f4", 5: "f8", 12: "u2"}


def _spectrum(dice):
    """As text, which is the truth."""
    first, step = dice.choice([350, 900, 1000, 2400.5]), dice.choice([1, 2.125, 10, -3.5])
    nm = [f"{first + step * n:g}" for n in range(dice.choice([3, 10, 25]))]
    form, size = (
        dice.choice([".0f", ".1f", ".3f", ".6f", ".3e", ".2E"]),
        10 ** dice.randrange(-2, 6),
    )
    least = dice.choice([0, 0, -1])
    return nm, [format(dice.uniform(least, 1) * size, form) for _ in nm]


def _assert_read(path, nm, values):
    export = read_export(path, EVERY)
    assert np.allclose(export.wavelengths_nm, np.array(nm, float), 1e-6, 0)
    assert export.spectra.shape == (1, len(values))
    assert np.allclose(export.spectra[0], np.array(values, float), 1e-6, 0)


@target("sorter.sensing.listings sorter.sensing.tables", texts("a", "b"), of_bytes)
def table_round_trip(data, folder):
    nm, values = _spectrum(dice := random.Random(data))
    apart, mark = dice.choice([",.", ";.", ";,", "\t.", "\t,", " .", " ,"])
    heading = dice.choice([[], [("Wavelength", "Intensity")], [("波长", "吸光度")]])
    rows = dice.choice([[*heading, *zip(nm, values, strict=True)], [("id", *nm), ("a", *values)]])
    quote = dice.choice(["{}", "{}", '"{}"'])
    lines = [apart.join(quote.format(cell.replace(".", mark)) for cell in row) for row in rows]
    lines = dice.choice([[], ["Sample: plum 7"], ["Report", ""]]) + lines + [""]
    text = dice.choice(["\n", "\r\n", "\r"]).join(lines)
    content = text.encode(dice.choice(["utf-8", "utf-8-sig", "utf-16", "gb18030"]))
    _assert_read(saved(folder, "spectrum.csv", content), nm, values)


def _squeezed(number, positive, negative):
    digits = str(abs(number))
    return (negative if number < 0 else positive)[int(digits[0])] + digits[1:]


def _packed(row, way):
    """SQZ, DIF, or DIF with DUP."""
    entries = [_squeezed(each, "@ABCDEFGHI", "@abcdefghi") for each in row]
    if way:
        entries[1:] = [_squeezed(b - a, "%JKLMNOPQR", "%jklmnopqr") for a, b in pairwise(row)]
    if way < 2:
        return "".join(entries)
    runs = ((entry, len([*run])) for entry, run in groupby(entries))
    return "".join(entry + _squeezed(n, " STUVWXYZs", "") * (n > 1) for entry, n in runs)


@target("sorter.sensing.jcamp sorter.sensing.jcamp_packing", texts("a", "b"), of_bytes, refusal=())
def jcamp_round_trip(data, folder):
    dice = random.Random(data)
    way, size, width = dice.randrange(4), dice.choice([1, 9, 60, 60000]), dice.choice([2, 5, 30])
    values, lines = [dice.randint(-size, size) for _ in range(dice.choice([3, 12, 40]))], []
    checked = way in (1, 2)  # after a difference, the next line repeats the last value
    for at in range(0, len(values), width):
        row = values[at : at + width + checked]
        text = _packed(row, way) if way < 3 else "".join(f"{each:+}" for each in row)
        lines.append(f"{900 + at}{dice.choice(['', ' '])}{text}")
    if checked and len(row) > 1:
        lines.append(f"{899 + len(values)}{_packed(values[-1:], 0)}")
    head = f"##TITLE=a\n##XUNITS=nm\n##FIRSTX=900\n##LASTX={899 + len(values)}\n##YFACTOR=0.5\n"
    text = "\n".join([f"{head}##NPOINTS={len(values)}\n##XYDATA=(X++(Y..Y))", *lines, "##END="])
    path = saved(folder, "spectrum.jdx", text.encode())
    _assert_read(path, range(900, 900 + len(values)), np.array(values) / 2)


@target("sorter.sensing.envi", texts("a", "b"), of_bytes, refusal=())
def envi_round_trip(data, folder):
    dice = random.Random(data)
    lines, bands, samples = shape = [dice.randint(2, 5) for _ in range(3)]
    cube, order, offset = (
        np.arange(np.prod(shape)).reshape(shape),
        dice.randrange(2),
        dice.randrange(9),
    )
    code, kind = dice.choice([*TYPES.items()])
    name, axes = dice.choice([("bil", (0, 1, 2)), ("BSQ", (1, 0, 2)), ("bip", (0, 2, 1))])
    fields = {"lines": lines, "bands": bands, "samples": samples, "data type": code}
    fields |= {"byte order": order, "header offset": offset, "interleave": name}
    fields["wavelength"] = "{" + ",\n".join(str(900 + n) for n in range(bands)) + "}"
    header = [f"{key} = {value}\n" for key, value in dice.sample([*fields.items()], len(fields))]
    saved(
        folder,
        "cube.raw",
        bytes(offset) + cube.transpose(axes).astype("<>"[order] + kind).tobytes(),
    )
    read = envi.read_cube(saved(folder, "cube.hdr", "".join(["ENVI\n", *header]).encode()))
    assert np.array_equal(read.data, cube)
