# SPDX-License-Identifier: GPL-2.0-only
"""Linux's own storage ULPs. Each serves /dev/ram0 or a file, and gives its client a path."""

from pathlib import Path

from rig.nvme import NQN, Target

STORE_MIB = 8
LIO = Path("/sys/kernel/config/target")


class Nvme:
    store = "/dev/ram0"

    def __init__(self, server, client):
        self.server, self.client = server, client

    def serve(self):
        self.target = Target(self.server.guest, self.server.ipv4, self.store)

    def unserve(self):
        self.target.remove()

    def attach(self):
        self.client.guest.modprobe("nvme_rdma")
        self.client.run(f"nvme connect -t rdma -a {self.server.ipv4} -s 4420 -n {NQN} -Q 32")
        self.client.wait_until(lambda: "nvme0n1" in self.client.listdir("/dev"), "the disk")
        return "/dev/nvme0n1"

    def detach(self):
        self.client.run(f"nvme disconnect -n {NQN}")
        self.client.wait_until(lambda: not self.client.listdir("/sys/class/nvme-subsystem"))


class Nfs:
    """The server's caches are filled as mountd would, so that no daemon is needed."""

    store = "/run/nfs/file"

    def __init__(self, server, client):
        self.server, self.client = server, client

    def serve(self):
        server, never = self.server, 2**31 - 1
        server.guest.modprobe("nfsd", "rpcrdma")
        server.run("mountpoint -q /proc/fs/nfsd || mount -t nfsd nfsd /proc/fs/nfsd; "
                   "mkdir -p /run/nfs; mountpoint -q /run/nfs || mount -t tmpfs tmpfs /run/nfs; "
                   f"touch {self.store}")
        for name, line in (("versions", "-3 +4"), ("nfsv4gracetime", "10"),
                           ("nfsv4leasetime", "10"), ("portlist", "rdma 20049"), ("threads", "2")):
            server.write(f"/proc/fs/nfsd/{name}", f"{line}\n")
        # Writable from any port, with no check of subtrees, as the root of version 4.
        for cache, line in (("auth.unix.ip", f"nfsd {self.client.ipv4} {never} tests"),
                            ("nfsd.export", f"tests /run/nfs {never} {0x2402} 0 0 0"),
                            ("nfsd.fh", rf"tests 1 \x00000000 {never} /run/nfs")):
            server.write(f"/proc/net/rpc/{cache}/channel", f"{line}\n")

    def unserve(self):
        self.server.write("/proc/fs/nfsd/threads", "0\n")

    def attach(self):
        self.client.guest.modprobe("nfsv4", "rpcrdma")
        self.client.run(f"mount -i -t nfs4 -o vers=4.1,proto=rdma,port=20049,soft,timeo=50,"
                        f"addr={self.server.ipv4},clientaddr={self.client.ipv4} "
                        f"{self.server.ipv4}:/ /mnt")
        return "/mnt/file"

    def detach(self):
        self.client.run("umount -i -f /mnt")


class Srp:
    store = "/dev/ram0"
    backstore = LIO / "core/iblock_0/disk"

    def __init__(self, server, client):
        self.server, self.client = server, client

    def serve(self):
        server = self.server
        server.guest.modprobe("target_core_iblock", "ib_srpt")
        gid = server.read(f"/sys/class/infiniband/{server.device}/ports/1/gids/0").strip()
        port = LIO / "srpt" / ":".join(gid.split(":")[4:])
        self.group = port / port.name
        # The target names a session after its own address.
        acl = self.group / "acls" / server.ipv4
        self.made = [self.backstore.parent, self.backstore, LIO / "srpt", port, self.group,
                     self.group / "lun/lun_0", acl, acl / "lun_0"]
        for directory in self.made:
            server.mkdir(directory)
        server.write(self.backstore / "control", f"udev_path={self.store}")
        server.write(self.backstore / "enable", "1")
        for target, link in ((self.backstore, self.made[5] / "disk"),
                             (self.made[5], acl / "lun_0/disk")):
            server.symlink(target, link)
            self.made.insert(self.made.index(link.parent) + 1, link)
        server.write(LIO / "srpt/discovery_auth/rdma_cm_port", "5555")
        server.write(self.group / "enable", "1")

    def unserve(self):
        self.server.write(LIO / "srpt/discovery_auth/rdma_cm_port", "0")
        for path in reversed(self.made):
            self.server.remove(path)

    def attach(self):
        client = self.client
        client.guest.modprobe("ib_srp", "sd_mod")
        guid = self.server.read("/sys/module/ib_srpt/parameters/srpt_service_guid").strip()[2:]
        client.write(f"/sys/class/infiniband_srp/srp-{client.device}-1/add_target",
                     f"id_ext={guid},ioc_guid={guid},dest={self.server.ipv4}:5555,ch_count=1")
        client.wait_until(lambda: "sda" in client.listdir("/dev"), "the disk")
        return "/dev/sda"

    def detach(self):
        ports = Path("/sys/class/srp_remote_ports")
        for name in self.client.listdir(ports):
            self.client.write(ports / name / "delete", "1")
        self.client.wait_until(lambda: not self.client.listdir("/sys/class/scsi_host"))
