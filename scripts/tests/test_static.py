# SPDX-License-Identifier: GPL-2.0-only
"""The static checks, on every file or on those under $FILES."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from rig.build import TOP, BuildError, Tree, call, kernel_dir
from support import layout


def files_under(*paths):
    names = call("git", "-c", f"safe.directory={TOP}", "ls-files", "-z", "-co",
                 "--exclude-standard", "--", *paths)
    return [Path(name) for name in names.split("\0") if (TOP / name).is_file()]


CHOSEN = os.environ.get("FILES", "").split()
FILES = files_under(*CHOSEN)
assert FILES, f"no files in {CHOSEN}"


def head(path):
    with open(TOP / path, errors="replace") as file:
        return file.readline() + file.readline()


C = [path for path in FILES if path.suffix in (".c", ".h")]
DRIVERS = [path for path in C if path.parts[0] == "drivers" and path.suffix == ".c"]
MODULES = sorted({str(module) for path in FILES
                  if path.parts[0] == "drivers" and (module := layout.module_of(TOP, path))})
SHELL = [path for path in FILES if path.suffix in (".sh", ".bash")
         or re.match(r"#!.*sh\b", head(path))]
PYTHON = [path for path in FILES if path.suffix == ".py" or re.match(r"#!.*python", head(path))]
TYPED = [path for path in PYTHON if "tests" not in path.parts]
NEED_LICENCE = {*C, *SHELL, *PYTHON, *(path for path in FILES if path.suffix in (".rst", ".pml")
                                       or path.name in ("Kbuild", "Makefile"))}
# Only these headers may ask what the kernel has.
COMPAT = "include/refverbs/compat"
COMPAT_EXCUSES = "MACRO_ARG_UNUSED,COMPLEX_MACRO,MACRO_ARG_PRECEDENCE"


def area_of(path):
    return COMPAT if str(path).startswith(COMPAT) else "/".join(path.parent.parts[:2])


def over(files):
    """With no file of its kind, a check is not run, and not counted."""
    def decorate(test):
        test.__test__ = bool(files)
        return test

    return decorate


def expect_silence(step, *arguments):
    """Some tools warn and still exit 0, so any output is a failure."""
    try:
        output = step(*arguments)
    except BuildError as error:
        output = str(error)
    if output:
        pytest.fail(output, pytrace=False)


def expect_none(complaints):
    expect_silence("\n".join, complaints)


@over(DRIVERS)
@pytest.mark.parametrize("flavour", ["stock-6.1", "stock-6.12", "latest"])
def test_builds_without_warning(flavour):
    tree = Tree(flavour)
    if CHOSEN:
        expect_silence(tree.compile, DRIVERS)
    else:
        expect_silence(tree.build)


@over(MODULES)
@pytest.mark.parametrize("module", MODULES)
def test_symbols(module):
    tree = Tree("stock-6.12")
    objects = tree.objects(Path(module))
    symvers = tree.kernel / "build/Module.symvers"
    expect_none([*layout.check_order(objects),
                 *layout.check_linkage(Path(module), objects, symvers)])


@over(C)
def test_includes():
    """A change to a header bears on other files, so this reads them all."""
    expect_none(complaint for path in files_under("drivers", "samples")
                if path.suffix in (".c", ".h") for complaint in layout.check_includes(TOP, path))


@over(C)
def test_kernels_differ_in_one_place():
    expect_none(f"{path}: {word} belongs in {COMPAT}" for path in C if area_of(path) != COMPAT
                for word in re.findall(r"RFV_HAVE_\w+|LINUX_VERSION_\w+", (TOP / path).read_text()))


def test_maintainers():
    expect_none(layout.check_maintainers((TOP / "MAINTAINERS").read_text(), files_under()))


@over(C)
@pytest.mark.parametrize("area", sorted(set(map(area_of, C))))
def test_checkpatch(area):
    excused = [f"--ignore={COMPAT_EXCUSES}"] if area == COMPAT else []
    expect_silence(call, kernel_dir("source") / "scripts/checkpatch.pl", "--strict", "--no-tree",
                   "--terse", "--no-summary", "--show-types", *excused, "--file",
                   *(path for path in C if area_of(path) == area))


@over(C)
def test_kernel_doc():
    expect_silence(call, kernel_dir("source") / "scripts/kernel-doc", "-none", "-Wall", *C)


@over(DRIVERS)
@pytest.mark.torture
def test_builds_for_a_32_bit_big_endian_target():
    """Dividing 64 bits there calls the compiler's library, which the kernel does not have."""
    tree = Tree("powerpc")
    expect_silence(tree.compile, DRIVERS)
    expect_none(f"{source} needs {symbol}" for source in DRIVERS
                for symbol in layout.symbols(tree.dir / source.with_suffix(".o"), "-u")
                if re.fullmatch(r"__u?(div|mod|divmod)di\d", symbol))


@over(DRIVERS)
@pytest.mark.parametrize("flavour", [
    "stock-6.12",
    *(pytest.param(name, marks=pytest.mark.torture) for name in ("stock-6.1", "latest"))])
def test_sparse(flavour):
    settings = ["C=2"]
    if flavour == "stock-6.1":
        # Its <linux/rcupdate.h> does not tell sparse that guard(rcu) unlocks.
        settings += ["CF=-Wno-context"]
    if flavour == "latest":
        # Debian leaves out the script by which kbuild would approve of this sparse.
        settings += [f"CHECK={kernel_dir('sparse')}/usr/bin/sparse", "KBUILD_CHECKSRC=2"]
    expect_silence(lambda: re.sub(r".*(checker-valid.sh: No such|C=2 specified, but).*\n", "",
                                  Tree(flavour).compile(DRIVERS, *settings)))


@over(SHELL)
def test_shellcheck():
    expect_silence(call, "shellcheck", "--shell=bash", "--external-sources", "--format=gcc", *SHELL)


@over(PYTHON)
def test_flake8():
    expect_silence(call, "/usr/bin/python3", "-m", "flake8", *PYTHON)


@over(TYPED)
def test_mypy():
    expect_silence(call, "/usr/bin/python3", "-m", "mypy", "--no-error-summary", *TYPED)


def test_licence_lines():
    assert not sorted(str(path) for path in NEED_LICENCE
                      if "SPDX-License-Identifier: GPL-2.0-only" not in head(path))


@over([path for path in FILES if path.parts[:2] == ("scripts", "model")])
def test_lifetime_model():
    subprocess.run([TOP / "scripts/model/run"], check=True)
