"""What the driver of an eye or an encoder on the PC must offer."""

from typing import Protocol


class Eye(Protocol):
    """Registers under `sorter.eyes`, and is built from its options.

    An `OSError` or `ValueError` has it opened again.
    """

    def blocked(self) -> bool:
        """Asked about once a millisecond."""

    def close(self) -> None: ...


class Encoder(Protocol):
    """The same under `sorter.encoders`, built from its options and whether it is quadrature."""

    def count(self) -> int:
        """Ticks from any start, modulo 2**32. Must raise an `OSError` if one may have been lost."""

    def close(self) -> None: ...
