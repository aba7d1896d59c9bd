"""Chooses what draws each simulated device's readings."""

import numpy as np

from sorter.config import plugins
from sorter.devices.opening import SIMULATED
from sorter.simulator.bus import Detector
from sorter.simulator.counts import Counts, Lines
from sorter.simulator.instruments import Instrument
from sorter.simulator.signals import Painter, Spectra
from sorter.simulator.stock import Stock
from sorter.simulator.world import World


def sources(world: World, stock: Stock) -> dict[str, Painter | Spectra]:
    return {name: source_of(world, each, stock) for name, each in world.instruments.items()}


def source_of(world: World, instrument: Instrument, stock: Stock) -> Painter | Spectra:
    spec = instrument.spec
    if spec.frame:
        return (Painter if spec.view else Lines)(world, instrument, stock)
    wavelengths = stock.supplies["spectrum"].data.spectrum(0)[0].tolist()
    if spec.driver == SIMULATED:
        evenly = np.linspace(wavelengths[0], wavelengths[-1], stock.points or 0)
        return Spectra(world, instrument, stock, evenly if stock.points else None)
    detector: Detector = plugins.load("emulations", spec.driver).detector(wavelengths)
    at_nm = np.array(detector.wavelengths_nm)
    if detector.response:
        return Counts(world, instrument, stock, at_nm, detector.response)
    return Spectra(world, instrument, stock, at_nm)
