"""What training's scores and the line's own fits both need to state an interval."""

from typing import Any


def reach(groups: int) -> float:
    """Student's t at 97.5%, to within 2%: how many standard errors the interval spans each way."""
    freedom = groups - 1
    return 1.96 + 2.37 / freedom + 3.5 / freedom**2 + 4.9 / freedom**4


def short(number: Any) -> float:
    return float(f"{number:.5g}")
