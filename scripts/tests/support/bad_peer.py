# SPDX-License-Identifier: GPL-2.0-only
"""A RoCEv2 peer that breaks the rules; test_malformed.py runs it in the guest.

Each case gets a new connection to rfv_target, across the test network's veth.
The output is JSON: for each case, the answer, the counters that rose, and the
bytes of the target's memory that changed.
"""

import itertools
import json
import os
import socket
import struct
import sys
import zlib
from collections import namedtuple
from pathlib import Path

NETDEV, HERE, STRANGER, TARGET = "veth-linux", "192.0.2.1", "192.0.2.3", "192.0.2.2"
DEBUGFS = Path("/sys/kernel/debug/refverbs")
ROCE_PORT, TARGET_PORT, CM_QKEY = 4791, 7000, 0x80010000
SEND_ONLY, WRITE_FIRST, WRITE_MIDDLE, WRITE_LAST, WRITE_ONLY = 0x04, 0x06, 0x07, 0x08, 0x0a
READ, READ_RESPONSE_ONLY, ACK, FETCH_ADD, UD_SEND = 0x0c, 0x10, 0x11, 0x14, 0x64
REQ, REP, RTU = 0x10, 0x13, 0x14
NAKS = {0x61: "invalid request", 0x62: "access error"}
FILL, MTU = 0x5a, 1024
JUNK = b"\xee" * 64

Region = namedtuple("Region", "addr length key")


def bth(opcode, qpn, psn, *, ack=True, pad=0, pkey=0xffff, version=0):
    return struct.pack("!BBHII", opcode, pad << 4 | version, pkey, qpn, ack << 31 | psn)


def reth(region, length, offset=0):
    return struct.pack("!QII", (region.addr + offset) % 2**64, region.key, length)


def packet(body, source=HERE, options=b"", tos=0):
    """From the IP header to the ICRC. The kernel fills in the header's checksum."""
    def headers(variant):
        ones = 0xffff * variant
        udp = struct.pack("!4H", 0xc123, ROCE_PORT, 8 + len(body) + 4, ones)
        size = 20 + len(options)
        return struct.pack("!BBHHHBBH4s4s", 0x40 | size // 4, ones & 0xff or tos,
                           size + 8 + len(body) + 4, 1, 0x4000, ones & 0xff or 64,
                           socket.IPPROTO_UDP, ones,
                           socket.inet_aton(source), socket.inet_aton(TARGET)) + options + udp

    icrc = zlib.crc32(b"\xff" * 8 + headers(True) + body[:4] + b"\xff" + body[5:])
    return headers(False) + body + struct.pack("<I", icrc)


def gid(address):
    return bytes(10) + b"\xff\xff" + socket.inet_aton(address)


def mad(attribute, message, *, qkey=CM_QKEY, base_version=1):
    header = struct.pack("!4B4xQH6x", base_version, 7, 2, 3, 1, attribute)
    deth = struct.pack("!II", qkey, 1)
    return bth(UD_SEND, 1, 0, ack=False) + deth + (header + message).ljust(256, b"\0")


def request(number):
    """A REQ that uses one number as its communication ID and its QP."""
    fixed = struct.pack("!I4xQQ8xIII", number, 0x1060000 + TARGET_PORT, 1, number << 8 | 4, 4,
                        20 << 3)
    fixed += struct.pack("!IHBB", 20 << 3 | 7, 0xffff, 3 << 4 | 7, 15 << 4)
    path = b"\xff" * 4 + gid(HERE) + gid(TARGET) + struct.pack("!IBBBB", 0, 0, 64, 0, 20 << 3)
    ip_header = struct.pack("!BBH12x4s12x4s", 0, 4 << 4, 50000, socket.inet_aton(HERE),
                            socket.inet_aton(TARGET))
    return fixed + path + bytes(44) + ip_header


class Wire:
    def __init__(self):
        self.incoming = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self.incoming.bind((HERE, ROCE_PORT))
        self.incoming.settimeout(60)
        self.outgoing = socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_RAW)
        self.outgoing.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, NETDEV.encode())

    def send(self, data):
        self.outgoing.sendto(data, (TARGET, 0))

    def receive(self, qpn, wanted):
        """The next wanted packet for a QP, from its BTH on."""
        while True:
            data = self.incoming.recv(9000)
            if int.from_bytes(data[5:8], "big") == qpn and wanted(data):
                return data


class Connection:
    # A second run must not look like the first one's ghost.
    numbers = itertools.count(os.getpid() << 8 & 0xffffff)

    def __init__(self, wire, ack=True):
        self.wire = wire
        self.number = next(self.numbers)
        wire.send(packet(mad(REQ, request(self.number))))
        rep = wire.receive(1, lambda data: struct.unpack_from("!H10xI", data, 36)
                           == (REP, self.number))
        peer_id, qpn, psn = struct.unpack_from("!I8xI4xI", rep, 44)
        self.qpn, self.psn = qpn >> 8, psn >> 8
        wire.send(packet(mad(RTU, struct.pack("!II", self.number, peer_id))))

        advert = wire.receive(self.number, lambda data: data[0] == SEND_ONLY)
        self.writable, self.readable = map(Region._make, struct.iter_unpack("=QII", advert[12:44]))
        psn = int.from_bytes(advert[9:12], "big")
        if ack:
            wire.send(packet(bth(ACK, self.qpn, psn, ack=False) + struct.pack("!BxH", 0x1f, 1)))

    def body(self, opcode, *parts, skip=0, **fields):
        return bth(opcode, self.qpn, (self.psn + skip) % 2**24, **fields) + b"".join(parts)

    def write(self, region=None, offset=0, length=len(JUNK), **fields):
        return self.body(WRITE_ONLY, reth(region or self.writable, length, offset), JUNK, **fields)

    def answer(self):
        """Silence would take for ever to prove, so a good READ follows and is answered instead."""
        self.wire.send(packet(self.body(READ, reth(self.readable, 4))))
        # Time alone can bring a sequence NAK, before the READ fills the gap.
        data = self.wire.receive(self.number, lambda data: data[0] != SEND_ONLY
                                 and (data[0], data[12]) != (ACK, 0x60))
        if data[0] == ACK:
            return "ack" if data[12] < 0x20 else NAKS.get(data[12], hex(data[12]))
        return "none" if data[0] == READ_RESPONSE_ONLY and len(data) == 24 else "data"


def flip(data, offset):
    damaged = bytearray(data)
    damaged[offset] ^= 1
    return bytes(damaged)


def cases(other):
    """What each case sends on its connection. `other` is a connection in another PD."""
    full = JUNK * (MTU // len(JUNK))
    return {
        "good write": lambda c: packet(c.write()),
        "good write at the end": lambda c: packet(c.write(offset=2048 - 64)),
        "good send": lambda c: packet(c.body(SEND_ONLY, JUNK)),
        "good read": lambda c: packet(c.body(READ, reth(c.readable, 64))),

        "wrong ICRC": lambda c: flip(packet(c.write()), -1),
        "damaged payload": lambda c: flip(packet(c.write()), -10),
        "damaged IP ID": lambda c: flip(packet(c.write()), 4),
        "IP options": lambda c: packet(c.write(), options=b"\1\1\1\1"),
        "half a BTH": lambda c: packet(c.write()[:6]),
        "half a RETH": lambda c: packet(c.write()[:20]),
        "pad longer than the payload": lambda c: packet(c.body(SEND_ONLY, pad=3)),
        "transport version": lambda c: packet(c.write(version=1)),
        "wrong P_Key": lambda c: packet(c.write(pkey=0x8001)),
        "wrong source": lambda c: packet(c.write(), source=STRANGER),
        "no such QP": lambda c: packet(flip(c.write(), 5)),
        "PSN from the future": lambda c: packet(c.write(skip=5)),
        "CNP with a payload": lambda c: packet(c.body(0x81, bytes(16), JUNK)),

        "longer than its RETH": lambda c: packet(c.write(length=32)),
        "shorter than its RETH": lambda c: packet(c.write(length=128)),
        "longer than the MTU": lambda c: packet(
            c.body(WRITE_ONLY, reth(c.writable, MTU + 64), full, JUNK)),
        "short first packet": lambda c: packet(c.body(WRITE_FIRST, reth(c.writable, 2048), JUNK)),
        "middle with no first": lambda c: packet(c.body(WRITE_MIDDLE, full)),
        "last with no first": lambda c: packet(c.body(WRITE_LAST, JUNK)),
        "longer than the receive": lambda c: packet(c.body(SEND_ONLY, JUNK * 5)),

        "stale key": lambda c: packet(c.write(c.writable._replace(key=c.writable.key ^ 1))),
        "key 0": lambda c: packet(c.write(c.writable._replace(key=0))),
        "key of another PD": lambda c: packet(c.write(other.writable)),
        "read in another PD": lambda c: packet(c.body(READ, reth(other.readable, 64))),
        "before the region": lambda c: packet(c.write(offset=-1)),
        "past the region": lambda c: packet(c.write(offset=2048 - 63)),
        "first packet of too much": lambda c: packet(
            c.body(WRITE_FIRST, reth(c.writable, 2049), full)),
        "address that wraps": lambda c: packet(c.write(c.writable._replace(addr=2**64 - 32))),
        "read past the region": lambda c: packet(c.body(READ, reth(c.readable, 2049))),
        "write without the right": lambda c: packet(c.write(c.readable)),
        "read without the right": lambda c: packet(c.body(READ, reth(c.writable, 64))),
        "atomic without the right": lambda c: packet(
            c.body(FETCH_ADD, struct.pack("!QIQQ", c.writable.addr, c.writable.key, 1, 0))),

        "MAD with the wrong Q_Key": lambda c: packet(mad(REQ, request(1), qkey=1)),
        "MAD of another version": lambda c: packet(mad(REQ, request(1), base_version=9)),
        "half a MAD": lambda c: packet(mad(REQ, request(1))[:148]),
    }


def counters():
    values = {}
    for line in (DEBUGFS / "counters").read_text().splitlines():
        words = line.split()
        fields = dict(zip(words[::2], words[1::2]))
        group = fields.pop("group")
        fields.pop("device", None)
        values.update({f"{group}.{name}": int(value) for name, value in fields.items()})
    return values


def attempt(wire, make_packet):
    connection = Connection(wire)
    before = counters()
    wire.send(make_packet(connection))
    answer = connection.answer()
    memory = (DEBUGFS / "target").read_bytes()
    start, end = len(memory) - len(memory.lstrip(bytes([FILL]))), len(memory.rstrip(bytes([FILL])))
    return {"answer": answer, "changed": [start, end] if end else None,
            "counted": [name for name, value in counters().items() if value > before[name]]}


def main():
    wire = Wire()
    bystander = Connection(wire)
    results = {name: attempt(wire, make_packet) for name, make_packet in cases(bystander).items()}
    results["bystander"] = {"answer": bystander.answer()}
    json.dump(results, sys.stdout)


if __name__ == "__main__":
    main()
