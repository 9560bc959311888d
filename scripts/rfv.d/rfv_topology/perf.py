# SPDX-License-Identifier: GPL-2.0-only
"""Performance management queries, sent as MADs through rfv_query."""

import struct
import tempfile
from dataclasses import dataclass
from pathlib import Path

from . import signals
from .model import TopologyError
from .simulator import CONFIGFS, Station, write

PERF_MGMT = 4
GET, SET = 1, 2
CLASS_PORT_INFO, PORT_COUNTERS = 0x01, 0x12
ALL_PORTS = 0xff

# Base version, class, class version, method, status, attribute; then the attribute's data.
MAD = struct.Struct(">BBBBH10xH46x192s")
COUNTERS = struct.Struct(">7xBH2xHH6xHIIIII")
COUNTER_NAMES = ("LinkDownedCounter", "PortRcvErrors", "PortRcvSwitchRelayErrors",
                 "PortXmitDiscards", "VL15Dropped", "PortXmitData", "PortRcvData",
                 "PortXmitPkts", "PortRcvPkts", "PortXmitWait")


@dataclass
class Reply:
    """The path that the SA gave, and the attribute that came back along it."""

    lid: int
    sl: int
    data: bytes


def query(source: Station, target: Station, method: int, attribute: int,
          data: bytes = b"") -> Reply:
    what = f"cannot query {target.name} from {source.name}"
    mad = MAD.pack(1, PERF_MGMT, 1, method, 0, attribute, data)
    with signals.held():
        directory = Path(tempfile.mkdtemp(dir=CONFIGFS / "rfv_query"))
        try:
            with signals.allowed():
                write(directory / "request", f"{source.name} {target.gid} {mad.hex()}", what,
                      EHOSTUNREACH="the SA knows no path", ETIMEDOUT="no answer",
                      ENETDOWN="the port is not active",
                      EBUSY="the manager has installed no routing; see 'rfv fabric show'")
            lid, sl, response = (directory / "response").read_text().split()
        finally:
            directory.rmdir()
    *_, status, _, data = MAD.unpack(bytes.fromhex(response))
    if status:
        raise TopologyError(f"{what}: it answers with status {status:#06x}")
    return Reply(int(lid), int(sl), data)


def _select(port: int | None) -> bytes:
    return bytes([0, ALL_PORTS if port is None else port])


def port_counters(source: Station, target: Station, port: int | None) -> dict[str, int]:
    """Read one port's counters, or the sum of all."""
    values = COUNTERS.unpack_from(query(source, target, GET, PORT_COUNTERS, _select(port)).data)
    return dict(zip(COUNTER_NAMES, values))


def reset_counters(source: Station, target: Station, port: int | None) -> None:
    # CounterSelect, and 14 bytes later CounterSelect2.
    query(source, target, SET, PORT_COUNTERS, _select(port) + b"\xff\xff" + bytes(14) + b"\xff")
