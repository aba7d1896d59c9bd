"""How far a GPU's answer may lie from the referee's own, which comes from the CPU."""

from sorter.core.outputs import Output
from sorter.inference.card import Card
from sorter.inference.fastest import TOLERANCE

ERROR = 2 * TOLERANCE  # real items are rounded no more kindly than the trial's


def near(one: Output, other: Output, card: Card) -> bool:
    if one.unknown != other.unknown or one.shares.keys() != other.shares.keys():
        return False
    if one.value is not None and other.value is not None:
        span = max(card.quantiles) - min(card.quantiles) if card.quantiles else abs(other.value)
        return abs(one.value - other.value) <= ERROR * span
    apart = [abs(share - other.shares[name]) / 100 for name, share in one.shares.items()]
    may_tie = one.confidence < 0.5 + ERROR  # an output does not name its runner-up
    return max([abs(one.confidence - other.confidence), *apart]) <= ERROR and (
        one.label == other.label or may_tie
    )
