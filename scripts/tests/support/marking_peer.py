# SPDX-License-Identifier: GPL-2.0-only
"""A RoCEv2 peer behind a congested switch; test_congestion.py runs it in the guest.

It talks to rfv_target, as bad_peer.py does, and prints what it saw as JSON.
"""

import json
import socket
import struct
import sys

from bad_peer import (ACK, DEBUGFS, READ, SEND_ONLY, Connection, Wire, bth, counters, packet,
                      reth)

CNP, BECN, ECT, CE = 0x81, 1 << 30, 2, 3


def window(connection):
    for line in (DEBUGFS / "objects").read_text().splitlines():
        if f" qpn {connection.qpn} " in line:
            return int(line.split(" window ")[1].split()[0])


def opcodes_in_answer(connection, ecn):
    """All that a WRITE draws, up to its ack."""
    seen = []
    connection.wire.send(packet(connection.write(), tos=ecn))
    connection.wire.receive(connection.number, lambda data: seen.append(data) or data[0] == ACK)
    return [data.hex() for data in seen if data[0] not in (ACK, SEND_ONLY)]


def windows_around_a_cnp(wire):
    """The target's first message is still in flight. The READ shows that the CNP has arrived."""
    connection = Connection(wire, ack=False)
    before = window(connection)
    wire.send(packet(bth(CNP, BECN | connection.qpn, 0, ack=False) + bytes(16)))
    connection.answer()
    return before, window(connection)


def with_udp_checksum(data):
    pseudo = data[12:20] + struct.pack("!HH", socket.IPPROTO_UDP, len(data) - 20)
    total = sum(word for word, in struct.iter_unpack("!H", pseudo + data[20:])) % 0xffff
    return data[:26] + struct.pack("!H", 0xffff - total) + data[28:]


def send_with_one_id(connection, count):
    """GRO joins these, since they have a checksum. Returns the counters that rose."""
    before = counters()
    for skip in range(count):
        connection.wire.send(with_udp_checksum(packet(connection.write(skip=skip))))
    connection.wire.send(packet(connection.body(READ, reth(connection.readable, 4), skip=count)))
    connection.wire.receive(connection.number, lambda data: data[0] not in (ACK, SEND_ONLY))
    return [name for name, value in counters().items() if value > before[name]]


def main():
    wire = Wire()
    if sys.argv[1] == "one-id":
        json.dump(send_with_one_id(Connection(wire), 16), sys.stdout)
        return
    marked = Connection(wire)
    json.dump({"unmarked": opcodes_in_answer(Connection(wire), ECT), "qpn": marked.number,
               "marked": opcodes_in_answer(marked, CE), "windows": windows_around_a_cnp(wire)},
              sys.stdout)


if __name__ == "__main__":
    main()
