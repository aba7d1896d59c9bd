"""python crop_photos.py CONFIG CAMERA FRAMES OUT: crops whole frames as the line would."""

import sys
from pathlib import Path

from msgspec.structs import replace
from PIL import Image

from sorter.commissioning.site import Site
from sorter.core.reasons import Reason
from sorter.sensing.crops import develop, find_item
from sorter.sensing.photos import read_photo

config, camera, frames, out = sys.argv[1:]
view = replace(Site(config).device(camera).view, pixel_format="RGB8")
for path in sorted(Path(frames).rglob("*.png")):
    frame = read_photo(path)
    if frame.shape != view.shape:
        print(f"{path}: not a whole frame of {view.width_px} x {view.height_px}")
    elif isinstance(found := find_item(frame, view, view.lanes[0], None), Reason):
        print(f"{path}: {found}")
    else:
        crop = Path(out, path.relative_to(frames))
        crop.parent.mkdir(parents=True, exist_ok=True)
        with crop.open("xb") as file:  # never over a photo
            Image.fromarray(develop(frame, view, found.box_px, 0)).save(file, "PNG")
