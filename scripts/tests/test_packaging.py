# SPDX-License-Identifier: GPL-2.0-only
"""Each way to install, from a clone of the last commit, in a guest that lacks our modules."""

import os
import re
import shlex
import shutil
import time

import pytest

from rig.build import NO_DEBUG_INFO, TOP, BuildError, Tree, call, kernel_dir
from rig.network import Network, count_pings

pytestmark = pytest.mark.kernel("stock-6.12")

# The host's database of packages is slow to read from a guest, so the guest has its own.
DPKG = ["dpkg", "--admindir=/run/dpkg", "--force-depends"]
NEEDED = ["veth", "rdma_rxe", "rdma_ucm", "configfs", "crc32_generic"]


@pytest.fixture(scope="module")
def clone(tmp_path_factory, kernel):
    """Built as a user would build it, but with only the modules that a ping needs."""
    path = tmp_path_factory.mktemp("packaging") / "clone"
    call("git", "clone", "--quiet", TOP.as_uri(), path)
    call("make", f"-j{os.cpu_count()}", "deb", f"KDIR={kernel_dir(kernel)}/build",
         "ONLY=core cm soft roce ping", *NO_DEBUG_INFO, cwd=path)
    return path


@pytest.fixture
def bare(clone, boot):
    """A guest with none of our modules. It boots after the build, as it caches files."""
    guest = boot()
    guest.reusable = False
    tree = guest.tree
    guest.home = f"/lib/modules/{tree.modules_dir.name}"
    guest.remove(guest.home)
    # depmod would take minutes to read them all.
    plan = call("modprobe", "-C", "/dev/null", "-d", tree.kernel, "-S", tree.modules_dir.name,
                "--show-depends", "-a", *NEEDED)
    files = [*{*re.findall(r"insmod \S+?/(kernel/\S+)", plan)},
             *(path.name for path in tree.kernel_modules.glob("modules.*"))]
    guest.mkdir(guest.home)
    guest.run(["cp", "--parents", *files, guest.home], cwd=tree.kernel_modules)
    guest.mkdir("/run/dpkg")
    assert "not found" in guest.run("modprobe rfv_core", check=False).stderr
    return guest


def package(clone, name):
    (path,) = clone.glob(f"build/refverbs-{name}*.deb")
    return path


def ping_linux(guest, rfv):
    net = Network(guest)
    net.add_rxe()
    net.ours.run(f"{rfv} link add rfv0 netdev {net.ours.netdev}", cwd="/")
    server = net.linux.start(f"rping -s -v -a {net.linux.ipv4} -p 7174")
    net.linux.wait_rdma_listener(7174)
    net.ours.run(f"{rfv} ping {net.linux.ipv4} -p 7174 -C 3", cwd="/")
    assert count_pings(server) == 3
    assert guest.run("modinfo -n rfv_core").stdout.startswith(f"{guest.home}/updates/")
    return net


@pytest.mark.torture
def test_make_install_gives_a_stack_that_needs_no_checkout(clone, bare):
    bare.run("make install", cwd=clone)
    bare.call("mount", "tmpfs", clone, "tmpfs", "")
    ping_linux(bare, "/usr/local/bin/rfv")
    ring = bare.run("/usr/local/bin/rfv fabric generate ring 3", cwd="/")
    assert ring.stdout.count("Switch") == 3


def test_packages_run_a_ulp_built_elsewhere_and_leave_nothing(clone, bare, kernel):
    modules, sample = package(clone, "modules"), bare.share / "echo"
    call("dpkg", "-x", modules, clone.parent / "unpacked")
    shutil.copytree(clone / "samples/echo", sample)
    call("make", "modules", "echo-client", f"KDIR={kernel_dir(kernel)}/build", "W=1",
         "KCFLAGS=-Werror", f"REFVERBS={clone.parent}/unpacked{bare.home}/refverbs",
         *NO_DEBUG_INFO, cwd=sample)

    bare.run([*DPKG, "-i", modules, package(clone, "tools")])
    net = ping_linux(bare, "/usr/bin/rfv")
    net.ours.run(["insmod", sample / "rfv_echo.ko"])
    for address in (net.ours.ipv4, net.ours.ipv6):
        echoed = net.linux.run([sample / "echo-client", address, "one", "x" * 4096])
        assert echoed.stdout.split() == ["one", "x" * 4096]

    assert "=/usr/bin/rfv config apply" in bare.read("/usr/lib/systemd/system/refverbs.service")
    assert not bare.run("/usr/bin/rfv config apply").stdout
    for path in ("share/man/man8/rfv.8.gz", "share/bash-completion/completions/rfv",
                 "lib/udev/rules.d/60-refverbs.rules"):
        assert bare.read(f"/usr/{path}")

    bare.run([*DPKG, "-r", modules.name.split("_")[0], "refverbs-tools"])
    assert not {"updates", "refverbs"} & {*bare.listdir(bare.home)}
    assert "rfv_" not in bare.read(f"{bare.home}/modules.dep")


def test_installing_again_leaves_no_old_file(clone, tmp_path):
    def install():
        call("env", f"DESTDIR={tmp_path}", "make", "install", "dkms", cwd=clone)
        return sorted(re.sub(r"refverbs-[^/]*", "SOURCE", str(path))
                      for path in tmp_path.rglob("*"))

    first = install()
    for name in ("rfv_core.ko", "mad.h", "rfv.d/link.sh", "core/Kbuild"):
        for path in list(tmp_path.rglob(name)):
            (path.parent / "deleted").touch()
    assert len(list(tmp_path.rglob("deleted"))) == 5
    assert install() == first


def test_a_checkout_is_not_installed_over(clone, tmp_path):
    checkout = tmp_path / "lib/refverbs"
    call("git", "clone", "--quiet", clone, checkout)
    with pytest.raises(BuildError, match="holds this checkout"):
        call("env", f"PREFIX={tmp_path}", "scripts/install", "tools", cwd=checkout)
    assert not call("git", "status", "--short", cwd=checkout)


def test_packages_that_are_made_later_are_upgrades(clone):
    def version():
        return call("dpkg-deb", "--field", package(clone, "tools"), "Version").strip()

    first = version()
    time.sleep(1)   # a version tells the time in seconds
    call("scripts/install", "deb", cwd=clone)
    call("dpkg", "--compare-versions", version(), "gt", first)


@pytest.mark.torture
@pytest.mark.parametrize("flavour", ["stock-6.1", "stock-6.12", "latest"])
def test_dkms_compiles_the_installed_source(tmp_path, flavour):
    """On the host, for speed, with directories of the test's own in place of the system's."""
    tree = Tree(flavour)
    release = tree.kernel_modules.name
    home = tmp_path / "lib/modules" / release
    call("env", f"DESTDIR={tmp_path}", "scripts/install", "source")
    source, = (tmp_path / "usr/src").iterdir()
    for path in (home, tmp_path / "var/lib/dkms", tmp_path / "etc/dkms"):
        path.mkdir(parents=True)
    (home / "build").symlink_to(tree.kernel / "build")
    call("env", f"MAKEFLAGS={' '.join(NO_DEBUG_INFO)}",
         "unshare", "--map-root-user", "--mount", "sh", "-ec",
         'for d in /usr/src /var/lib/dkms /etc/dkms; do mount --bind ".$d" $d; done; '
         'DESTDIR=$PWD dkms install "$0" -k "$1" --installtree "$PWD/lib/modules" --no-depmod '
         '--kernelsourcedir "$PWD/lib/modules/$1/build" || '
         '{ cat /var/lib/dkms/$0/build/make.log; exit 1; }',
         source.name.replace("-", "/", 1), release, cwd=tmp_path)

    modules = [*(home / "updates/dkms").iterdir()]
    assert len(modules) == len([*TOP.glob("drivers/**/Kbuild")])
    assert {line.split()[0] for line in
            call("modinfo", "-F", "vermagic", *modules).splitlines()} == {release}
    sample = shutil.copytree(TOP / "samples/echo", tmp_path / "echo")
    call("make", f"KDIR={home}/build", f"REFVERBS={home}/refverbs", *NO_DEBUG_INFO,
         "CFLAGS_echo.o=-include refverbs/compat.h", cwd=sample)


def prepare_dkms(bare):
    """Compiling is far too slow in an emulated guest, so DKMS is handed the host's build."""
    built = [ko.relative_to(bare.tree.dir) for ko in bare.tree.modules()]
    drivers = [ko for ko in built if ko.parts[0] == "drivers"]
    bare.write("/run/copy", f"cd {shlex.quote(str(bare.tree.dir))} && cp --parents "
               f"Module.symvers include/generated/* {' '.join(map(str, drivers))} $OLDPWD")
    bare.write("/etc/dkms/refverbs.conf", "CLEAN=true\nMAKE='sh /run/copy'\n")
    bare.symlink(bare.tree.kernel / "build", f"{bare.home}/build")
    return drivers


@pytest.mark.torture
def test_make_dkms_replaces_what_was_installed(clone, bare):
    def run(command, **options):
        return bare.run(command, cwd=clone, timeout=900, **options)

    def modules():
        return run(["find", f"{bare.home}/updates", "-name", "rfv_core.*"]).stdout.split()

    prepare_dkms(bare)
    symbols = f"{bare.home}/refverbs/Module.symvers"
    run("make install && touch include/deleted.h && make dkms && rm include/deleted.h")
    installed, = modules()
    assert "/dkms/" in installed
    copy, status = bare.read("/run/copy"), run("dkms status").stdout

    bare.write("/run/copy", "false")
    assert run("make dkms", check=False).returncode
    assert (modules(), run("dkms status").stdout) == ([installed], status)
    assert "rfv_close" in bare.read(symbols)

    bare.write("/run/copy", f"{copy} && cd $OLDPWD && echo second >>Module.symvers && "
               "objcopy --add-section .second=/run/copy drivers/core/rfv_core.ko")
    run("make dkms")
    assert ".second" in run(f"xz -dcf {installed} | strings").stdout
    assert bare.read(symbols).endswith("second\n")
    assert not run(f"find /usr/src/refverbs-* {bare.home}/refverbs -name deleted.h").stdout
    assert len(run("dkms status").stdout.splitlines()) == 1
    assert "dkms remove" in run("make install", check=False).stderr


@pytest.mark.torture
def test_dkms_installs_and_removes_every_module(clone, bare):
    drivers = prepare_dkms(bare)
    bare.run([*DPKG, "-i", package(clone, "dkms"), package(clone, "tools")], timeout=900)
    installed = [name.removesuffix(".xz") for name in bare.listdir(f"{bare.home}/updates/dkms")]
    assert installed == sorted(ko.name for ko in drivers)
    assert bare.listdir(f"{bare.home}/refverbs") == ["Module.symvers", "include"]
    ping_linux(bare, "/usr/bin/rfv")
    refused = bare.run("env DPKG_ADMINDIR=/run/dpkg make dkms", cwd=clone, check=False)
    assert "a package has installed the modules" in refused.stderr

    bare.run([*DPKG, "-r", "refverbs-dkms"])
    assert "refverbs" not in bare.listdir(bare.home)
    assert "rfv_" not in bare.read(f"{bare.home}/modules.dep")
