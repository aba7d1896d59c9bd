"""The lines that the benchmark runs: presets, and presets made wider, longer or faster."""

import math
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from sorter.config.presets import PRESETS, locate
from sorter.config.sensor import MAX_LANES
from sorter.config.station import StationFile
from sorter.config.station_reader import read_station
from sorter.config.writing import as_toml
from sorter.core.errors import BadInputError
from sorter.core.line import MAX_IN_FLIGHT
from sorter.inference.model import Model
from sorter.inference.opening import open_model
from sorter.simulator.scenario import Scenario, prepare
from sorter.simulator.starter import starter_recipe
from sorter.simulator.stock import Stock

POINTS = 2048  # of each spectrum on `ten-lane`
LANES_A_CAMERA, LANE_PER_S = 5, 25
FAST_LANE_PER_S, FAST_M_S, ITEM_MM = 60, 6.0, 34.0  # of the 5 MP line
REEL = 32  # photos on the 5 MP line, few enough for the simulator to keep each one drawn
FIVE_MP = "5 MP"
DEMO_MODEL, DEMO_FUSED = PRESETS / "plums/defects.onnx", PRESETS / "coal/lumps.onnx"

Keys = dict[str, Any]


class Trials:
    def __init__(
        self, data: Sequence[Path], models: Sequence[Path], seconds: int, say: Callable[[str], None]
    ) -> None:
        self.seconds, self._data, self._models, self._say = seconds, data, models, say
        self._stocks: dict[str, Stock] = {}
        self._chosen: dict[Path, Model] = {}

    def model_of(self, demo: Path) -> Model:
        """The first given one that reads what `demo` does and that a peer can run, or else that."""
        if demo not in self._chosen:
            own, given = Model(demo), (open_model(path.absolute()) for path in self._models)
            plain = (each for each in given if not (each.foreign or each.card.process))
            self._chosen[demo] = next((m for m in plain if m.card.inputs == own.card.inputs), own)
        return self._chosen[demo]

    def preset(self, name: str) -> Scenario:
        rate = read_station(locate(name)).items.rate_per_s
        return self._prepared(name, name, round(rate * self.seconds), self._models)

    def ten_lane(self, rate: float, seconds: float, lanes: int = 0, longer: int = 1) -> Scenario:
        """By default, with as many more lanes as the rate needs."""
        keys = _keys("ten-lane", rate, lanes or max(10, math.ceil(rate / LANE_PER_S)))
        numbers = list(range(1, keys["lanes"] + 1))
        cameras = math.ceil(len(numbers) / LANES_A_CAMERA)
        keys["cameras"][0]["devices"] = [
            {"lanes": own, "lane_edges_px": [[320 * n, 320 * n + 320] for n in range(len(own))]}
            for own in (
                numbers[n * len(numbers) // cameras : (n + 1) * len(numbers) // cameras]
                for n in range(cameras)
            )
        ]
        keys["spectrometers"][0]["devices"] = [{"lanes": [number]} for number in numbers]
        if longer > 1:
            keys["belt"] |= {"ticks_per_mm": 2.0, "slip_percent": 0.01}
            keys["plc"]["commit_mm"] += (more_mm := (longer - 1) * keys["exits"][-1]["offset_mm"])
            for exit_ in keys["exits"]:
                exit_["offset_mm"] += more_mm
        with tempfile.TemporaryDirectory(prefix="sorter-") as folder:
            path = _written(Path(folder), keys)
            return self._prepared("ten-lane", path, round(rate * seconds), self._models)

    def five_mp(self, rate: float, seconds: float) -> Scenario:
        """`plums`' triggered camera over each lane of a fast belt, and the photo model alone."""
        keys = _keys("ten-lane", rate, math.ceil(rate / FAST_LANE_PER_S))
        camera = _keys("plums", rate, 1)["cameras"][0]
        camera |= {"frames_per_s": 150.0, "exposure_ms": 0.05, "trigger_mm": ITEM_MM / 2}
        camera["travel"] = "down"
        camera["devices"] = [{"lanes": [lane + 1]} for lane in range(keys["lanes"])]
        keys |= {"cameras": [camera], "spectrometers": []}
        keys["belt"] |= {"speed_m_s": FAST_M_S, "max_speed_m_s": FAST_M_S + 0.1}
        keys["belt"] |= {"ticks_per_mm": 2.0, "slip_percent": 0.01}
        keys["items"] |= {"min_length_mm": ITEM_MM, "max_length_mm": ITEM_MM}
        keys["plc"]["commit_mm"] = 2500.0
        for number, exit_ in enumerate(keys["exits"]):
            exit_ |= {"offset_mm": 3000.0 + 300 * number, "pulse_ms": 3, "recovery_ms": 2}
        with tempfile.TemporaryDirectory(prefix="sorter-") as folder:
            recipe = starter_recipe(
                StationFile.model_validate(keys), {"looks": self.model_of(DEMO_MODEL)}
            )
            Path(folder, "recipe.toml").write_text(as_toml(recipe), encoding="utf-8")
            path = _written(Path(folder), keys | {"recipe": "recipe.toml"})
            return self._prepared(FIVE_MP, path, round(rate * seconds))

    def _prepared(
        self, name: str, config: str, items: int, models: Sequence[Path] = ()
    ) -> Scenario:
        """Lines of one name share a stock. Its photos are decoded now, which is no line's work."""
        scenario = prepare(
            config, items=items, data=self._data, models=models, stock=self._stocks.get(name),
            say=self._told,
        )  # fmt: skip
        assert scenario.stock
        stock = self._stocks[name] = scenario.stock
        stock.points = POINTS if name == "ten-lane" else None
        if name == FIVE_MP:
            del stock.supplies["photo"].rows[REEL:]
        stock.decode(items)
        return scenario

    def _told(self, text: str) -> None:
        if not text.startswith("#"):  # a starter recipe, which has no bearing on the speed
            self._say(text)


def _keys(preset: str, rate: float, lanes: int) -> Keys:
    if lanes > MAX_LANES:
        raise BadInputError(f"a line has at most {MAX_LANES} lanes")
    path = locate(preset)
    keys = read_station(path).model_dump(exclude_unset=True)
    keys |= {"lanes": lanes, "recipe": str(path.parent / keys["recipe"])}
    keys["items"]["rate_per_s"] = float(rate)
    # No one S7-200 has the outputs for so many lanes, so the Python PLC keeps its own times.
    keys["plc"] |= {"cpu": "other", "scan_ms": 1.0, "slots": MAX_IN_FLIGHT}
    return keys


def _written(folder: Path, keys: Keys) -> str:
    (path := folder / "station.toml").write_text(
        as_toml(StationFile.model_validate(keys)), encoding="utf-8"
    )
    return str(path)
