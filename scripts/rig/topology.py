# SPDX-License-Identifier: GPL-2.0-only
"""The providers that a ULP's tests can run on, each facing Linux's stack over a veth."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path

from .build import NO_DEBUG_INFO, call, kernel_dir
from .guest import Guest
from .network import BridgedNetwork, Network


@contextmanager
def software(guest: Guest, scramble: bool) -> Iterator[Network]:
    """The software adapter on a RoCE link, facing rxe."""
    guest.run(["modprobe", "rfv_soft", f"scramble={int(scramble)}"])
    net = Network(guest, mtu=9000)
    net.add_rxe()
    net.add_rfv()
    yield net
    if guest.machine.alive:
        guest.run(["rdma", "link", "delete", net.linux.device])
        guest.ip(f"link del {net.linux.netdev}", f"netns del {net.ours.netns}")
        guest.rmmod("rfv_roce", "rfv_soft")


def load_siw(guest: Guest) -> None:
    """Debian's kernels lack siw, so for those it is compiled from their source."""
    if guest.tree.has("RDMA_SIW") or "siw" in guest.modules():
        return
    directory = guest.share / "siw"
    shutil.copytree(kernel_dir("source") / "drivers/infiniband/sw/siw", directory)
    call("make", f"-sj{os.cpu_count()}", "-C", guest.tree.kernel / "build", f"M={directory}",
         "CONFIG_RDMA_SIW=m", *NO_DEBUG_INFO, "modules")
    guest.modprobe("rdma_ucm", "libcrc32c")
    guest.run(["insmod", directory / "siw.ko"])


@contextmanager
def bridged(guest: Guest, driver: str) -> Iterator[BridgedNetwork]:
    """The bridge on one of Linux's software adapters, facing another of the same kind."""
    if driver == "siw":
        load_siw(guest)
    net = BridgedNetwork(guest, driver)
    yield net
    if guest.machine.alive:
        guest.ip(f"link del {net.linux.netdev}")
        guest.wait_until(lambda: not guest.listdir("/sys/class/infiniband"), "the devices to go")


TOPOLOGIES: dict[str, Callable[[Guest], AbstractContextManager[Network]]] = {
    "soft": partial(software, scramble=False),
    "scramble": partial(software, scramble=True),
}


def compile_program(guest: Guest, source: Path, *libraries: str) -> Path:
    """Compile a C program on the host, into the directory that the guest shares."""
    program = guest.share / source.stem
    if not program.exists():
        call("gcc", "-O2", "-D_GNU_SOURCE", "-Wall", "-Wextra", "-Werror", "-o", program, source,
             *(f"-l{name}" for name in libraries))
    return program
