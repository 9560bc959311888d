# SPDX-License-Identifier: GPL-2.0-only
"""The rules of the tree's layout. Each check returns its complaints, one to a line or more."""

import os
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from pathlib import Path

from rig.build import call

COMMON = "compat compat/block compat/crc32 compat/net control device diag object wire"
VERBS = "memory service verbs"
MANAGEMENT = "mad sa smp"
PROVIDER = f"{VERBS} class provider queue ring"
ULP = f"{COMMON} {VERBS} {MANAGEMENT} cm"

# The headers in include/refverbs that a directory may reach, by any chain of #include
# lines. A directory that has no row of its own follows its parent.
HEADERS = {
    "drivers/core":     f"{COMMON} {PROVIDER} {MANAGEMENT} connector direct",
    "drivers/cm":       f"{COMMON} {PROVIDER} {MANAGEMENT} connector direct cm offload share",
    "drivers/bridge":   f"{COMMON} {PROVIDER} cm offload",
    "drivers/soft":     f"{COMMON} {PROVIDER} connector direct fault link",
    "drivers/roce":     f"{COMMON} link roce",
    "drivers/export":   f"{COMMON} {PROVIDER} compat/rdma connector direct roce share smp",
    "drivers/fabric":   f"{COMMON} {MANAGEMENT} link",
    "drivers/sm":       f"{COMMON} {MANAGEMENT}",
    "drivers/sm/route": "",
    "drivers/ulp":      f"{ULP} compat/bdev",
    "samples":          ULP,
}

# The modules that may link against Linux's own RDMA stack
FACE_LINUX = {"drivers/bridge", "drivers/export"}

PUBLIC = Path("include/refverbs")
INCLUDE = re.compile(r'^\s*#\s*include\s*([<"])(.+?)[>"]', re.M)


def module_of(top: Path, path: Path) -> Path | None:
    """The directory, with a Kbuild, of the module that a file is part of."""
    return next((parent for parent in path.parents[:-1] if (top / parent / "Kbuild").exists()),
                None)


def symbols(obj: Path, *options: str) -> list[str]:
    return call("nm", "--just-symbols", *options, obj).split()


def check_order(objects: Sequence[Path]) -> Iterator[str]:
    """Each of a module's objects uses the functions and data only of those before it."""
    home = os.path.commonpath([obj.parent for obj in objects])
    files = {os.path.relpath(obj.with_suffix(".c"), home): obj for obj in objects}
    definer = {symbol: file for file, obj in files.items()
               for symbol in symbols(obj, "--defined-only", "--extern-only")}
    uses: dict[str, dict[str, list[str]]] = {file: {} for file in files}
    for file, obj in files.items():
        for symbol in symbols(obj, "--undefined-only"):
            if symbol in definer:
                uses[file].setdefault(definer[symbol], []).append(symbol)

    def describe(user: str, used: str) -> str:
        return f"{user} uses {', '.join(uses[user][used])} of {used}"

    try:
        good_order = list(TopologicalSorter(uses).static_order())
    except CycleError as error:
        circle = error.args[1][::-1]
        yield f"a circle: {' -> '.join(circle)}"
        yield from (f"  {describe(*step)}" for step in pairwise(circle))
        return
    place = list(files).index
    if upward := [(user, used) for user in uses for used in uses[user]
                  if place(used) > place(user)]:
        yield from (f"{describe(*step)}, which Kbuild lists after it" for step in upward)
        yield f"this order would do: {' '.join(file[:-1] + 'o' for file in good_order)}"


def check_linkage(module: Path, objects: Iterable[Path], symvers: Path) -> Iterator[str]:
    """`symvers` is the kernel's Module.symvers, which says who exports each symbol."""
    if str(module) in FACE_LINUX:
        return
    rdma = dict(re.findall(r"\t(\w+)\tdrivers/infiniband/\S*?(\w+)\t", symvers.read_text()))
    assert rdma, f"{symvers} is of a kernel without RDMA modules"
    for obj in objects:
        for symbol in symbols(obj, "--undefined-only"):
            if symbol in rdma:
                yield f"{obj.stem}.c uses {symbol} of Linux's {rdma[symbol]}"


def includes(top: Path, path: Path) -> Iterator[Path]:
    """The files of ours that a file names. One in quotes is ours, even if it is not found."""
    for delimiter, name in INCLUDE.findall((top / path).read_text()):
        places = [path.parent] * (delimiter == '"')
        places += [PUBLIC.parent, module_of(top, path) or PUBLIC.parent]
        candidates = [Path(os.path.normpath(place / name)) for place in places]
        if name.startswith("generated/"):
            continue
        if found := [candidate for candidate in candidates if (top / candidate).is_file()]:
            yield found[0]
        elif delimiter == '"':
            yield Path(name)


def check_includes(top: Path, source: Path) -> Iterator[str]:
    """A file reaches only its module's own files, and the public headers of its row."""
    row = next((str(parent) for parent in source.parents if str(parent) in HEADERS), None)
    if row is None:
        yield f"{source}: its directory has no row in HEADERS"
        return
    allowed = {PUBLIC / f"{name}.h" for name in HEADERS[row].split()}
    module = module_of(top, source)
    chains = deque([[source]])
    seen = {source}
    while chains:
        chain = chains.popleft()
        for header in includes(top, chain[-1]):
            if header in seen:
                continue
            seen.add(header)
            route = " -> ".join(map(str, [*chain, header]))
            if header in allowed or module in header.parents:
                chains.append([*chain, header])
            elif header.parent == PUBLIC:
                yield f"{route}: not meant for {row}"
            else:
                yield f"{route}: not a header of {module}"


def check_maintainers(text: str, files: Sequence[Path]) -> Iterator[str]:
    """As in Linux, "dir/" is all that is below it, and a wildcard does not match a slash."""
    orphans = set(files)
    for pattern in re.findall(r"^F:\s*(\S+)", text, re.M):
        covered = {file for file in files
                   if (Path(pattern) in file.parents if pattern.endswith("/")
                       else ("/" / file).match(f"/{pattern}"))}
        if not covered:
            yield f"F: {pattern} matches no file"
        orphans -= covered
    yield from (f"no F: line covers {file}" for file in sorted(orphans))
