# SPDX-License-Identifier: GPL-2.0-only
"""Builds what a guest needs, in build/FLAVOUR: the modules, their index and the initramfs."""

import fcntl
import functools
import hashlib
import os
import platform
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

TOP = Path(__file__).resolve().parents[2]
BUILD = TOP / "build"
# Each kernel, and the list in scripts/packages that it needs
FLAVOURS = {"stock-6.1": "stock-6.1", "stock-6.12": "demo", "latest": "latest", "host": "demo",
            "debug": "kernel", "plain": "kernel", "kcsan": "kernel", "lockdep": "kernel",
            "rt": "kernel", "arm64": "arm64"}
# The kernel's name for each foreign architecture, and its compiler's
CROSS = {"arm64": "aarch64-linux-gnu-", "powerpc": "powerpc-linux-gnu-"}
UNPACK = {".ko": "cat", ".gz": "zcat", ".xz": "xzcat", ".zst": "zstdcat"}
SOURCES = ("Kbuild", "include", "drivers", "kunit")
# What init needs before it can see the host's files, where it is not built in.
BOOT_MODULES = {"virtio_pci": "VIRTIO_PCI", "virtio_console": "VIRTIO_CONSOLE",
                "9pnet_virtio": "NET_9P_VIRTIO", "9p": "9P_FS", "overlay": "OVERLAY_FS",
                "configfs": "CONFIGFS_FS", "virtio_net": "VIRTIO_NET", "virtio_blk": "VIRTIO_BLK"}
# The stock kernels ask for DWARF and BTF, which slow the build and need pahole.
NO_DEBUG_INFO = ("CONFIG_DEBUG_INFO=", "CONFIG_DEBUG_INFO_BTF_MODULES=", "CONFIG_PAHOLE_VERSION=",
                 "PAHOLE_VERSION=")
# What the end-to-end tests need from kunit/, on a kernel that has no KUnit.
FIXTURES = {"stock-6.12": "baseline peers/mad_echo peers/opcodes"}


class BuildError(Exception):
    """A step failed; the message holds its output."""


def call(*argv: str | Path, cwd: Path = TOP, stdin: str = "") -> str:
    """Run a build step, free of the settings of any make above it, and return its output."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("MAKE")}
    env["PATH"] += ":/usr/sbin:/sbin"
    step = subprocess.run(argv, cwd=cwd, env=env, input=stdin, text=True,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    if step.returncode:
        raise BuildError(f"{step.stdout}{argv[0]} failed with status {step.returncode}")
    return step.stdout


def flavour_of(word: str) -> str:
    """A kernel as the user names it: a flavour, or else a directory, which is made absolute."""
    if word in FLAVOURS:
        return word
    if not Path(word).expanduser().is_dir():
        raise BuildError(f"'{word}' is neither a directory nor one of: {' '.join(FLAVOURS)}")
    return str(Path(word).expanduser().resolve())


def usual_flavour() -> str:
    """The kernel to boot when an option names none."""
    system = platform.freedesktop_os_release()
    debian = system["ID"] == "debian" and system.get("VERSION_CODENAME") in ("bookworm", "trixie")
    return os.environ.get("KERNEL") or ("stock-6.12" if debian else "host")


def forced_flavours() -> list[str]:
    """The kernels that $KERNEL names, with spaces between them."""
    return [flavour_of(word) for word in os.environ.get("KERNEL", "").split()]


def install_packages(flavour: str) -> None:
    """Those that the kernel needs and the host lacks, with progress on stderr."""
    if subprocess.call([TOP / "scripts/setup", FLAVOURS.get(flavour, "demo")]):
        raise BuildError(f"the host lacks what the {flavour} kernel needs")


def short_name(flavour: str) -> str:
    """A word for the kernel, to name directories with."""
    if "/" not in flavour:
        return flavour
    return f"tree-{hashlib.sha256(os.fsencode(flavour)).hexdigest()[:8]}"


@functools.cache
def kernel_dir(flavour: str) -> Path:
    """The cached kernel, or "source"; it is made first if need be, with progress on stderr."""
    step = subprocess.run([TOP / "scripts/kernel", flavour], stdout=subprocess.PIPE, text=True)
    if step.returncode:
        raise BuildError(f"cannot prepare the {flavour} kernel")
    return Path(step.stdout.strip())


def is_source(path: Path) -> bool:
    if ".mod." in path.name or path.parent.name == "generated":
        return False
    return path.name == "Kbuild" or path.suffix in (".c", ".h", ".sh")


def relink(link: Path, target: str | Path) -> None:
    if link.is_symlink() and link.readlink() == Path(target):
        return
    link.parent.mkdir(parents=True, exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(target)


class Tree:
    """The build for one kernel. Linux 6.12 builds modules beside their sources, hence links."""

    def __init__(self, flavour: str) -> None:
        self.flavour = flavour
        self.dir = BUILD / short_name(flavour)
        self.kernel = kernel_dir(flavour)
        self.initramfs = self.dir / "initramfs"

    @property
    def kernel_modules(self) -> Path:
        return next((self.kernel / "lib/modules").iterdir())

    @property
    def modules_dir(self) -> Path:
        return self.dir / "lib/modules" / self.kernel_modules.name

    def has(self, option: str) -> bool:
        """Whether the kernel has CONFIG_option, built in or as a module."""
        return f"\nCONFIG_{option}=" in (self.kernel / "build/.config").read_text()

    @contextmanager
    def locked(self) -> Iterator[None]:
        self.dir.mkdir(parents=True, exist_ok=True)
        with open(self.dir / "lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def modules(self) -> list[Path]:
        """The modules of the last build."""
        order = (self.dir / "modules.order").read_text().split()
        return [(self.dir / line).with_suffix(".ko") for line in order]

    def build(self, only: Sequence[str] = ()) -> str:
        """Bring everything up to date, with warnings fatal, and return the compiler's output."""
        with self.locked():
            output = self._make(f"ONLY={' '.join(only)}", "modules",
                                f"RFV_FIXTURES={FIXTURES.get(self.dir.name, '')}")
            self._index_modules()
            self._make_initramfs()
        return output

    def compile(self, sources: Sequence[Path], *settings: str) -> str:
        """Compile some C files, named from the top, and link nothing."""
        with self.locked():
            return self._make("ONLY=", *settings, *(str(c.with_suffix(".o")) for c in sources))

    def objects(self, directory: Path) -> list[Path]:
        """Compile the module in a directory, and return its objects in its Kbuild's order."""
        name, = re.findall(r"^obj-m .*\b(\w+\.o)$", (TOP / directory / "Kbuild").read_text(), re.M)
        with self.locked():
            self._make("ONLY=", str(directory / name))
            listed = (self.dir / directory / name).with_suffix(".mod").read_text()
        return [self.dir / line for line in listed.split()]

    def _make(self, *arguments: str) -> str:
        self._link_sources()
        if self.flavour in CROSS:
            arguments += (f"ARCH={self.flavour}", f"CROSS_COMPILE={CROSS[self.flavour]}")
        if self.has("CC_IS_CLANG"):
            arguments += ("LLVM=1",) if self.has("LD_IS_LLD") else ("CC=clang",)
        return call("make", "-sk", f"-j{os.cpu_count()}", "-C", self.kernel / "build",
                    f"M={self.dir}", "W=1", "KCFLAGS=-Werror", *NO_DEBUG_INFO, *arguments)

    def _link_sources(self) -> None:
        for name in SOURCES:
            for link in list((self.dir / name).rglob("*")):
                if link.is_symlink() and not link.exists():
                    self._forget(link)
            for source in filter(is_source, [TOP / name, *(TOP / name).rglob("*")]):
                link = self.dir / source.relative_to(TOP)
                relink(link, os.path.relpath(source, link.parent))

    def _forget(self, link: Path) -> None:
        """Before make 4.4, kbuild takes an object to be current when a source of it has gone."""
        for record in self.dir.rglob(".*.o.cmd"):
            if f"/{link.name}" in record.read_text():
                record.with_name(record.name[1:].removesuffix(".cmd")).unlink(missing_ok=True)
        link.unlink()

    def _index_modules(self) -> None:
        """Make the guest's /lib/modules. depmod reads every module, so it runs only on a change."""
        stamp = self.modules_dir / "indexed"
        needs = {ko: re.findall(rb"depends=[^\0]*", ko.read_bytes()) for ko in self.modules()}
        state = repr([self.kernel, [(ko.relative_to(self.dir), needs[ko]) for ko in needs]])
        if stamp.exists() and stamp.read_text() == state:
            return
        shutil.rmtree(self.dir / "lib", ignore_errors=True)
        for path in [self.kernel_modules / "kernel", self.kernel / "build"]:
            relink(self.modules_dir / path.name, path)
        for name in ("modules.order", "modules.builtin", "modules.builtin.modinfo"):
            relink(self.modules_dir / name, self.kernel_modules / name)
        for ko in needs:
            link = self.modules_dir / "refverbs" / ko.name
            relink(link, os.path.relpath(ko, link.parent))
        call("depmod", "-b", self.dir, self.kernel_modules.name)
        stamp.write_text(state)

    def _make_initramfs(self) -> None:
        sources = sorted((TOP / "scripts/rig/init").iterdir())
        inputs = [*sources, Path(__file__), self.kernel / ".complete"]
        newest = max(path.stat().st_mtime for path in inputs)
        if self.initramfs.exists() and self.initramfs.stat().st_mtime > newest:
            return
        plan = call("modprobe", "-C", "/dev/null", "-d", self.kernel, "-S",
                    self.kernel_modules.name, "--show-depends", "-a",
                    *(name for name, option in BOOT_MODULES.items() if self.has(option)))
        with tempfile.TemporaryDirectory(dir=self.dir) as name:
            root = Path(name)
            call(f"{CROSS.get(self.flavour, '')}gcc", "-static", "-s", "-O2", "-D_GNU_SOURCE",
                 "-Wall", "-Wextra", "-Werror", "-o", root / "init",
                 *(path for path in sources if path.suffix == ".c"))
            for number, ko in enumerate(dict.fromkeys(re.findall(r"insmod (\S+)", plan))):
                module = subprocess.check_output([UNPACK[Path(ko).suffix], ko])
                (root / f"{number:02}.ko").write_bytes(module)
            call("cpio", "--quiet", "-o", "-H", "newc", "-O", "archive", cwd=root,
                 stdin="\n".join(os.listdir(root)))
            (root / "archive").replace(self.initramfs)


@functools.cache
def built(flavour: str) -> Tree:
    """The tree for a kernel, built once in this process; $ONLY narrows it."""
    tree = Tree(flavour)
    tree.build(os.environ.get("ONLY", "").split())
    return tree
