"""ENVI cubes made to order."""

import numpy as np

TYPES = {"<u2": 12, "<i2": 2, "<f4": 4}
NM = [500.0, 600.0, 700.0]
SOUND, ROT = np.array([0.6, 0.5, 0.2]), np.array([0.2, 0.3, 0.7])
DARK = np.linspace(90, 110, 3 * 40).reshape(1, 3, 40).round()
LIGHT = np.linspace(2000, 3000, 3 * 40).reshape(1, 3, 40).round()


def scene(spectrum=SOUND, spot=None, belt=0.03, lines=12):
    """Reflectance. Of the item's inner 20 x 10 pixels, a spot covers a tenth."""
    shares = np.full((lines, 3, 40), belt)
    shares[1:-1, :, 9:31] = spectrum[:, None]
    if spot is not None:
        shares[3:7, :, 15:20] = spot[:, None]
    return shares


def save(header, data, kind="<u2", extra="", nm=NM):
    header.parent.mkdir(parents=True, exist_ok=True)
    (data.round() if "f" not in kind else data).astype(kind).tofile(header.with_suffix(".raw"))
    header.write_text(
        f"ENVI\nlines = {len(data)}\nbands = 3\nsamples = {data.shape[2]}\ninterleave = bil\n"
        f"data type = {TYPES[kind]}\nwavelength = {{{str(nm)[1:-1]}}}\n{extra}"
    )
    return header


def save_counts(header, shares, lamp=1.0):
    return save(header, np.minimum(DARK + lamp * LIGHT * shares, 4095))


def save_references(folder, white="white", dark="dark", lamp=1.0):
    save_counts(folder / f"{white}.hdr", np.ones((4, 1, 1)), lamp)
    save_counts(folder / f"{dark}.hdr", np.zeros((4, 1, 1)))
