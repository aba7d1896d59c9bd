"""What instruments and their programs write or send."""

import json
import socket
import time

import numpy as np

from sorter.core.errors import BadInputError
from sorter.devices.device import DeviceError, DeviceSpec
from sorter.sensing import envi
from sorter.sensing.arrays import HIGHEST_NM, LOWEST_NM, MAX_BANDS
from sorter.sensing.exports import read_export
from sorter.sensing.series import EVERY
from sorter_drivers.csv_gauge import END_BYTES, last_value
from sorter_drivers.spectra_socket import SocketSpectrometer
from tests.fuzz.mutation import of_json, of_lines
from tests.fuzz.target import saved, target, texts

FLOAT32_SQUARED = 1e19  # a model squares its float32 inputs
HEADER = """ENVI
description = {two lines
 of text}
samples = 2
lines = 3
bands = 4
header offset = 0
file type = ENVI Standard
data type = 12
interleave = bil
byte order = 0
file compression = 0
wavelength units = nm
wavelength = {900.5, 1000, 1100,
 1200}
"""
LIBRARY = HEADER.replace("Standard", "Spectral Library").replace("samples = 2", "samples = 4")
JCAMP = """##TITLE=plum $$ a remark
##JCAMP-DX=4.24
##XUNITS={}
##FIRSTX=4000
##LASTX=4005
##XFACTOR=1
##YFACTOR=0.5
##NPOINTS=6
{}
##END=
"""
PLAIN = JCAMP.format("1/CM", "##XYDATA=(X++(Y..Y))\n4000 1.5 2 -3\n4003 4+5-6e-1")
PACKED = JCAMP.format("NANOMETERS", "##XYDATA=(X++(Y..Y))\n4000A0JT\n4002A2%kb")
PAIRS = JCAMP.format("nm", "##XYPOINTS=(XY..XY)\n901,1.5; 902,2 903,3\n904,4 905,5 906,6")
ROWS = [(900 + 10 * n, f"0.{n}5") for n in range(10)]
LISTING = "".join(f"{nm}\t{value}\n" for nm, value in ROWS)
BY_ROW = "id,{}\na,{}\nb,{}\n".format(*(",".join(str(r[n]) for r in ROWS) for n in (0, 1, 1)))


def assert_wavelengths(nm):
    assert nm.ndim == 1 and len(nm) <= MAX_BANDS
    assert ((nm >= LOWEST_NM) & (nm <= HIGHEST_NM)).all()


def assert_spectra(nm, spectra, rows):
    assert_wavelengths(nm)
    assert len(set(nm.tolist())) == len(nm) >= 2
    assert spectra.shape == (rows, len(nm)) and rows
    assert (np.abs(spectra) < FLOAT32_SQUARED).all()


def check_export(path):
    for column in EVERY, None:
        export = read_export(path, column)
        assert_spectra(export.wavelengths_nm, export.spectra, len(export.names))


@target("sorter.sensing.envi", texts(HEADER, LIBRARY, HEADER.replace("900.5", "900,5")))
def envi_cube(data, folder):
    path = saved(folder, "cube.hdr", data)
    saved(folder, "cube.raw", bytes(200))
    cube, header = envi.read_cube(path), envi.read_header(path)
    assert_wavelengths(cube.wavelengths_nm)
    assert cube.data.shape[:2] == (header.lines, len(cube.wavelengths_nm))
    assert cube.data.size == header.lines * header.bands * header.samples


@target("sorter.sensing.envi", texts("nm\n900,5\n910\n920\n", '"900.5",1\n910;2\n', HEADER))
def band_list(data, folder):
    assert_wavelengths(envi.read_wavelengths(saved(folder, "bands.wls", data)))


@target(
    "sorter.sensing.jcamp sorter.sensing.jcamp_packing",
    texts(PLAIN, PACKED, PAIRS, f"##TITLE=all\n{PACKED}{PACKED.replace('plum', 'dark')}##END=\n"),
)
def jcamp(data, folder):
    check_export(saved(folder, "spectrum.jdx", data))


@target(
    "sorter.sensing.exports sorter.sensing.listings sorter.sensing.series",
    texts(
        LISTING,
        "Data\n+++++\nNumber of Pixels in Spectrum: 10\nXAxis mode: Wavelengths\n"
        f">>>>>Begin<<<<<\n{LISTING}>>>>>End<<<<<\n".encode("utf-16"),
        "Pixel;Wave;Dark;Sample\n-;[um];counts;counts\n1;0,9;1;2\n2;1,0;1;3\n3;1,1;1;4",
        'name\0\0\n"Wavenumber" Abs (AU)\n4000 1\n4100 2\n4200 3\n',
        BY_ROW,
        BY_ROW.replace("id", "wavelength (nm) / data").replace(",", ";").strip(),
    ),
)
def export(data, folder):
    check_export(saved(folder, "spectrum.txt", data))


@target(
    "sorter_drivers.csv_gauge",
    texts(
        "time,density\n10:00,1.5\n10:01,1.6\n10:0",
        'log\r\n"time";Density\r\n10:00;1,5\r\ntime;Density\r\n10:01;1,25\r\n\r\n'.encode("utf-16"),
        "density\n" + "1.5".ljust(99).join(["\n"] * (END_BYTES // 45)),
    ),
    refusal=(BadInputError, OSError),
)
def gauge_table(data, folder):
    assert abs(last_value(saved(folder, "log.csv", data), len(data), "density")) < FLOAT32_SQUARED


class Sent(SocketSpectrometer):
    def __init__(self, data):
        self._data = data
        super().__init__(
            DeviceSpec(name="nir", station="nir", driver="socket", exposure_ns=1, period_ns=1)
        )

    def _accept(self, path, stack):
        ours, theirs = socket.socketpair()
        with theirs:
            theirs.send(self._data, socket.MSG_DONTWAIT)
        return ours


def _sendings():
    hello = {"protocol": 1, "wavelengths_nm": [900, 1300, 1700], "settings": {"gain": "1"}}
    counts = {"full_scale": 4095, "dark_pixels": [0], "nonlinearity": [1, 1e-6]}
    spectrum = {"values": [1, 2.5, None], "sequence": 7}
    timed = [hello | {"timed": True, "counts": counts}, *[spectrum | {"started_ns": "NOW"}] * 2]
    return [
        "".join(json.dumps(line) + "\n" for line in lines).encode()
        for lines in ([hello, spectrum, spectrum], timed)
    ]


@target("sorter_drivers.spectra_socket", _sendings, of_lines(of_json), DeviceError)
def spectra_socket(data, folder):
    """A value may be NaN: that is how a sender says that it could not be measured."""
    device = Sent(data.replace(b'"NOW"', b"%d" % time.monotonic_ns()))
    try:
        assert_wavelengths(nm := device.wavelengths_nm)
        assert (np.diff(nm) > 0).all()
        assert device.read(60).data.shape == nm.shape
    finally:
        device.close()
