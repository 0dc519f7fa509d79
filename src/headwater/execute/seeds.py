"""Keep workers, and the attempts of one worker, from drawing the same random numbers."""

import contextlib
import gc
import random
import secrets
import sys
import weakref
from collections.abc import Iterator
from typing import Any


class Unseeded:
    """The generators that took their seed from the system while the definitions were imported.

    A fork would copy their state into every worker. A generator does not say where its seed came
    from, so that is noted as it happens. Those that were given a seed are left alone.
    """

    def __init__(self) -> None:
        self._pythons: weakref.WeakSet[random.Random] = weakref.WeakSet()
        self._sequences: list[Any] = []
        self._numpys: list[Any] = []

    @contextlib.contextmanager
    def noting(self) -> Iterator[None]:
        seed, randbits = random.Random.seed, secrets.randbits
        drawn: set[int] | None = set()

        def noted_seed(generator: random.Random, a: Any = None, *args: Any, **named: Any) -> None:
            with contextlib.suppress(TypeError):  # a subclass that cannot be hashed
                (self._pythons.add if a is None else self._pythons.discard)(generator)
            seed(generator, a, *args, **named)

        def noted_bits(k: int) -> int:  # NumPy's source of seeds, which it holds on to
            bits = randbits(k)
            if drawn is not None and k >= 64:  # a smaller number might be someone's own seed too
                drawn.add(bits)
            return bits

        vars(secrets)["randbits"] = noted_bits
        random.Random.seed = noted_seed  # type: ignore[method-assign, assignment]
        try:
            yield
            if drawn and (numpy := sys.modules.get("numpy.random")):
                self._find(numpy, drawn)
        finally:
            vars(secrets)["randbits"], drawn = randbits, None
            random.Random.seed = seed  # type: ignore[method-assign]

    def _find(self, numpy: Any, drawn: set[int]) -> None:
        kinds = {numpy.SeedSequence, *numpy.BitGenerator.__subclasses__()}
        for each in [each for each in gc.get_objects() if type(each) in kinds]:
            sequence = getattr(each, "_seed_seq", each)
            if isinstance(entropy := getattr(sequence, "entropy", None), int) and entropy in drawn:
                (self._sequences if sequence is each else self._numpys).append(each)

    def reseed(self) -> None:
        """Call this in each forked worker."""
        for generator in list(self._pythons):
            generator.seed()
        for sequence in self._sequences:  # in place, so that what it spawns differs too
            sequence.__init__(**{**sequence.state, "entropy": None})
        for bits in self._numpys:
            bits.state = type(bits)(bits._seed_seq).state
        if numpy := sys.modules.get("numpy.random"):
            numpy.seed()


class SharedGenerators:
    """Those behind `random.random()` and `numpy.random.rand()`, which any step may seed.

    Comparing their states would add a quarter to an empty step. So each is left with something
    that seeding clears: Python's with the spare of a pair of normal draws, and NumPy's with the
    record of where its seed came from.
    """

    def __init__(self) -> None:
        self._python = vars(random)["_inst"]
        self._spare: float | None = None
        self._numpy: Any = None

    def renew(self) -> None:
        """Seed each from the system again, unless it plainly has that seed still."""
        if self._spare is None or self._python.gauss_next != self._spare:
            random.seed()
            random.gauss()
            self._spare = self._python.gauss_next
        numpy: Any = sys.modules.get("numpy.random")
        if hasattr(numpy, "set_bit_generator"):
            bits = numpy.get_bit_generator()
            if bits is not self._numpy or bits._seed_seq is None:
                self._numpy = numpy.MT19937()
                numpy.set_bit_generator(self._numpy)
