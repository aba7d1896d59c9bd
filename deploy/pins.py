"""Rewrites constraints.txt with the newest versions that pyproject.toml allows: `make pins`."""

import json
import subprocess
import sys
from pathlib import Path

from installer.choices import GPU_RUNTIME

PINS = Path(__file__).with_name("constraints.txt")
HEADING = "# The versions that are tested and installed. `make pins` renews them.\n"
WANTED = f"{PINS.parents[1].absolute()}[dev]", GPU_RUNTIME, "hatchling", "pip"

resolve = "install", "--quiet", "--dry-run", "--ignore-installed", "--report", "-", *WANTED
report = json.loads(subprocess.check_output([sys.executable, "-m", "pip", *resolve]))
found = (each["metadata"] for each in report["install"])
pins = (f"{each['name']}=={each['version']}\n" for each in found if each["name"] != "sorter")
PINS.write_text(HEADING + "".join(sorted(pins, key=str.lower)))
