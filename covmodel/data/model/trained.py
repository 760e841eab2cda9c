"""Which samples have trained a model, as a salted Bloom filter of their counts' fingerprints."""

from dataclasses import dataclass, replace
from hashlib import blake2b, sha256
from typing import Self

import numpy as np

# Derived: with these two, a new sample passes for a known one once in a million, at 100,000 samples.
N_BITS = 2**22
N_HASHES = 8


@dataclass(frozen=True, eq=False)
class TrainedSamples:
    """A set that tells whether it holds a sample, and cannot list what it holds."""

    bits: np.ndarray  # packed
    salt: str

    @classmethod
    def empty(cls, fingerprint_s: np.ndarray) -> Self:
        """Return an empty set for a model of the cohort with these fingerprints.

        The salt comes from the counts. So the same input gives the same model, and whoever lacks them cannot guess it.
        """
        return cls(bits=np.zeros(N_BITS // 8, np.uint8), salt=sha256(b"salt" + fingerprint_s.tobytes()).hexdigest())

    def including(self, fingerprint_s: np.ndarray) -> Self:
        """Return the set with these samples added."""
        flags = np.unpackbits(self.bits)
        flags[self._places(fingerprint_s)] = 1
        return replace(self, bits=np.packbits(flags))

    def holds(self, fingerprint_s: np.ndarray) -> np.ndarray:
        """Tell for each of these samples whether it is in the set."""
        return np.asarray(np.unpackbits(self.bits)[self._places(fingerprint_s)].all(axis=1))

    def _places(self, fingerprint_s: np.ndarray) -> np.ndarray:
        """Return the N_HASHES bits that stand for each sample."""
        key = bytes.fromhex(self.salt)
        digests = [
            blake2b(fingerprint.tobytes(), digest_size=4 * N_HASHES, key=key).digest()
            for fingerprint in fingerprint_s.astype("<u8")
        ]
        return np.frombuffer(b"".join(digests), "<u4").reshape(-1, N_HASHES) % N_BITS
