"""Describes a file from an instrument, a model or a trace."""

from pathlib import Path
from typing import Any

from sorter.core.errors import BadInputError
from sorter.sensing import envi
from sorter.sensing.columns import is_header, wavelength_in
from sorter.sensing.exports import read_export
from sorter.sensing.photos import PHOTO_SUFFIXES, read_photo
from sorter.sensing.tables import read_table

Report = dict[str, Any]


def contents(path: Path, column: str | None = None) -> Report:
    suffix = path.suffix.lower()
    if not path.is_file():
        raise BadInputError(f"{path}: {'not a file' if path.exists() else 'no such file'}")
    if suffix == ".onnx":
        return _model(path)
    if suffix == ".sqlite":
        raise BadInputError(f"{path}: a line's records are read by `sorter report --state DIR`")
    if suffix == ".mcap":
        from sorter.records.trace_summary import summary_of

        return summary_of(path)
    if suffix in PHOTO_SUFFIXES:
        height, width, _ = read_photo(path).shape
        return {"kind": "photo", "wavelengths_nm": None, "width_px": width, "height_px": height}
    if suffix == ".wls":
        return {"kind": "band list", "wavelengths_nm": envi.read_wavelengths(path).tolist()}
    if suffix == ".hdr":
        return _envi(path)
    if suffix in envi.CUBE_SUFFIXES:
        if header := envi.header_beside(path):
            return _envi(header)
        if suffix not in ("", ".dat"):
            raise BadInputError(f"{path}: a cube needs its header beside it, as {path.stem}.hdr")
    try:
        return _spectra(path, column)
    except BadInputError as error:
        return _labels(path, error)


def _spectra(path: Path, column: str | None) -> Report:
    export = read_export(path, column)
    one = len(export.names) == 1
    return {
        "kind": "spectrum" if one else "table",
        "spectra": len(export.names),
        "wavelengths_nm": export.wavelengths_nm.tolist(),
        **({"values": export.spectra[0].tolist()} if one else {}),
        **({"column": export.names[0]} if one and export.columns else {"names": export.names}),
        "columns": export.columns or list(export.others),
        "lowest": float(export.spectra.min()),
        "highest": float(export.spectra.max()),
        "warning": None if export.ended else "no line end follows the last row: is it finished?",
    }


def _labels(path: Path, no_spectra: BadInputError) -> Report:
    """A data set's list of files is a table too. For anything else, the first error stands."""

    def lists_files(row: list[str]) -> bool:
        return is_header(row) and not any(map(wavelength_in, row))

    try:
        table = read_table(path, lists_files, "")
    except BadInputError:
        raise no_spectra from None
    if any(wavelength_in(row[0]) and len(row) > 1 for row in table.rows):  # notes over a listing
        raise no_spectra
    rows = len(table.rows)
    return {"kind": "labels", "wavelengths_nm": None, "rows": rows, "columns": table.header}


def _envi(path: Path) -> Report:
    header, file = envi.read_header(path), envi.cube_beside(path)
    nm = header.wavelengths_nm
    report: Report = {
        "kind": "cube" if file else "header",
        "wavelengths_nm": None if nm is None else nm.tolist(),
        "samples": header.samples,
        "lines": header.lines,
        "bands": header.bands,
        "interleave": header.interleave,
        "data_type": header.data_type,
    }
    if file:
        report["data_file"] = str(file)
        data = envi.map_cube(path, header)
        if data.shape[::2] == (1, 1):
            report["values"] = [v if abs(v) < float("inf") else None for v in data.ravel().tolist()]
    return report


def _model(path: Path) -> Report:
    from sorter.inference.foreign.graph import UndescribedError
    from sorter.inference.model import Model

    try:
        model = Model(path)
    except UndescribedError as error:
        return {"kind": "model from elsewhere", "wavelengths_nm": None, **error.graph.summary()}
    card = model.card
    return {
        "kind": "model",
        "wavelengths_nm": card.wavelengths_nm,
        "inputs": list(card.inputs),
        "process": card.process,
        "photo_px": card.photo_px,
        "tile_px": card.tile_px,
        "target": card.target,
        "classes": card.classes,
        "unit": card.unit,
        "arch": card.arch,
        "data": card.data,
        "scores": card.scores,
        "digest": model.digest,
    }
