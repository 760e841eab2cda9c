"""Which samples a model has learned, as a salted Bloom filter of their counts' fingerprints."""

from hashlib import blake2b

import numpy as np

N_BITS, N_HASHES = 2**22, 8  # a new sample passes for a learned one once in a million, at 100,000 samples


def _places(fingerprint_s: np.ndarray, salt: str) -> np.ndarray:
    key = bytes.fromhex(salt)
    digests = (blake2b(value.tobytes(), digest_size=4 * N_HASHES, key=key) for value in fingerprint_s.astype("<u8"))
    return np.frombuffer(b"".join(digest.digest() for digest in digests), "<u4").reshape(-1, N_HASHES) % N_BITS


def with_samples(bits: np.ndarray | None, fingerprint_s: np.ndarray, salt: str) -> np.ndarray:
    flags = np.zeros(N_BITS, np.uint8) if bits is None else np.unpackbits(bits)
    flags[_places(fingerprint_s, salt)] = 1
    return np.packbits(flags)


def are_learned(bits: np.ndarray, fingerprint_s: np.ndarray, salt: str) -> np.ndarray:
    return np.asarray(np.unpackbits(bits)[_places(fingerprint_s, salt)].all(axis=1))
