"""The hash behind sensor noise and delays: "Chance" in `docs/rules.md`."""

from collections.abc import Sequence

WORD = 2**32


def mix(x: int) -> int:
    x = (x ^ (x >> 16)) * 0x85EBCA6B % WORD
    x = (x ^ (x >> 13)) * 0xC2B2AE35 % WORD
    return x ^ (x >> 16)


def word(chance: Sequence[int], epoch: int, channel: int, index: int) -> int:
    n = (epoch * 16 + channel) * 32 + index % 32 + index // 32 * 2**24
    return mix(mix((chance[0] + n * 0x9E3779B9) % WORD) ^ chance[1])


def below(w: int, m: int) -> int:
    """A number from 0 to m - 1."""
    return ((w >> 8) * m % WORD) >> 24
