"""Prometheus' remote write protocol, version 1: four protobuf messages in one snappy block."""

import struct
from collections import defaultdict
from collections.abc import Iterator, Mapping

Series = tuple[tuple[str, str], ...]  # its labels in order, the name among them
HEADERS = {
    "Content-Type": "application/x-protobuf",
    "Content-Encoding": "snappy",
    "X-Prometheus-Remote-Write-Version": "0.1.0",
}
_STALE = struct.pack("<Q", 0x7FF0000000000002)  # the one NaN that means "this series has ended"


class Scrapes:
    """Collects what scrapes would have stored, until it is taken as a request's body."""

    def __init__(self) -> None:
        self._latest: Mapping[Series, float] = {}
        self._samples = defaultdict[Series, list[bytes]](list)

    def add(self, values: Mapping[Series, float], milliseconds: int) -> None:
        """Times must rise by at least 2."""
        time = b"\x10" + _varint(milliseconds)
        for series, value in values.items():
            self._samples[series].append(_sample(struct.pack("<d", value), time))
        for series in self._latest.keys() - values.keys():
            # Staleness does not end a rate. A counter that stands still first does.
            still = _sample(
                struct.pack("<d", self._latest[series]), b"\x10" + _varint(milliseconds - 1)
            )
            self._samples[series] += [still, _sample(_STALE, time)]
        self._latest = values

    def take(self) -> Iterator[bytes]:
        while self._samples:
            series, samples = self._samples.popitem()
            yield _field(1, b"".join([*map(_label, series), *samples]))


def body(*scrapes: Scrapes) -> bytes:
    request = b"".join(series for each in scrapes for series in each.take())
    # One literal, with its length in four bytes. Compressing gains nothing on loopback.
    literal = b"\xfc" + struct.pack("<I", len(request) - 1) + request if request else b""
    return _varint(len(request)) + literal


def series_of(name: str, labels: Mapping[str, str]) -> Series:
    return tuple(sorted([("__name__", name), *(pair for pair in labels.items() if pair[1])]))


def _sample(value: bytes, time: bytes) -> bytes:
    return b"\x12%c\x09%b%b" % (9 + len(time), value, time)


def _label(pair: tuple[str, str]) -> bytes:
    name, value = (text.encode(errors="replace") for text in pair)
    return _field(1, _field(1, name) + _field(2, value))


def _field(number: int, content: bytes) -> bytes:
    return bytes([number << 3 | 2]) + _varint(len(content)) + content


def _varint(number: int) -> bytes:
    digits = bytearray()
    while number > 0x7F:
        digits.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*digits, number])
