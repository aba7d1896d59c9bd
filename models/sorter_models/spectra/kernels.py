"""Compares rows with stored ones, in numpy and in a graph."""

from dataclasses import dataclass

import numpy as np
from onnx import TensorProto

from sorter.sensing.arrays import Floats
from sorter_models.graphs import Graph

_FAR = 100.0  # in a kernel's lengths


def rounded(array: Floats) -> Floats:
    """As `stored` will keep it."""
    return array.astype(np.float32).astype(np.float64)


def stored(graph: Graph, array: Floats) -> str:
    """Doubles that take half the room in a file."""
    return graph.add("Cast", array.astype(np.float32), to=TensorProto.DOUBLE)


def squared_distances(rows: Floats, landmarks: Floats) -> Floats:
    squares = (rows**2).sum(axis=1, keepdims=True) + (landmarks**2).sum(axis=1)
    return np.asarray(np.maximum(squares - 2 * rows @ landmarks.T, 0))


def build_squared_distances(graph: Graph, rows: str, landmarks: Floats) -> str:
    twice = graph.add("Mul", graph.add("MatMul", rows, stored(graph, landmarks.T)), 2.0)
    squares = graph.add("Add", graph.add("ReduceSumSquare", rows, [1]), (landmarks**2).sum(axis=1))
    return graph.add("Max", graph.add("Sub", squares, twice), 0.0)


def distances_within(rows: Floats) -> Floats:
    """Wild rows are pulled in: rounding errors in their squares would ruin a kernel's matrix."""
    rows = rows * (_FAR / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), _FAR))
    distances = np.sqrt(squared_distances(rows, rows))
    np.fill_diagonal(distances, 0)
    return distances


def matern(distances: Floats) -> Floats:
    """Matern's 3/2 kernel: nearly a straight fit between close rows, and tame far from any."""
    return np.asarray((1 + distances) * np.exp(-distances))


@dataclass(frozen=True, eq=False)
class Matern:
    scale: Floats  # for each band
    landmarks: Floats  # already scaled

    def apply(self, rows: Floats) -> Floats:
        return matern(np.sqrt(squared_distances(rows * self.scale, self.landmarks)))

    def build(self, graph: Graph, rows: str) -> str:
        scaled = graph.add("Mul", rows, self.scale)
        distances = graph.add("Sqrt", build_squared_distances(graph, scaled, self.landmarks))
        decay = graph.add("Exp", graph.add("Neg", distances))
        return graph.add("Mul", graph.add("Add", distances, 1.0), decay)
