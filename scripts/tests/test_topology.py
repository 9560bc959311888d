# SPDX-License-Identifier: GPL-2.0-only
"""Reading, writing and drawing topologies."""

import re
import subprocess
from xml.etree import ElementTree

import pytest

from rfv_topology import netfile
from rfv_topology.builder import FIRST_ADAPTER_GUID
from rfv_topology.draw import draw
from rfv_topology.generate import generate
from rfv_topology.model import MAX_SWITCHES, TopologyError
from rfv_topology.simulator import Fabric, Station
from support import opensm

DISCOVERED = '''#
# Initiated from node 00000000000000a0 port 00000000000000a5

Chassis 1 (guid 0x10)
Hostname: rack

vendid=0x2c9
devid=0xb924
sysimgguid=0x10\t\t# Chassis 1
switchguid=0x10(10)\t# Line 1 Chip 1
Switch\t24 "S-10"\t\t# "leaf "one" #1" enhanced port 0 lid 6 lmc 0
[3][ext 6]\t"H-a0"[2](a5) \t\t# "node mlx5_0" lid 9 4xQDR
[7]\t"S-20"[1]\t\t# "spine" lid 7 4xQDR

Non-Chassis Nodes

switchguid=0x20(20)
Switch\t8 "S-20"\t\t# "spine" base port 0 lid 7 lmc 0
[1]\t"S-10"[7]\tw=4

caguid=0xa0
Ca\t2 "H-a0"\t\t# "node mlx5_0"
[2](a5) \t"S-10"[3][ext 6]\t\t# lid 9 lmc 0 "leaf" lid 6 4xQDR
'''

BY_HAND = '''Switch 4 "s"
[1] "h"[1]
[2] "h"[2]

Hca 2 "h"
[1] "s"[1]
[2] "s"[2]
'''


def test_ibnetdiscover_output():
    leaf, spine, host = netfile.parse(DISCOVERED, "x").nodes
    assert (leaf.guid, leaf.nr_ports, leaf.description) == (0x10, 24, 'leaf "one" #1')
    assert leaf.peers == {3: (host, 2), 7: (spine, 1)}
    assert (host.is_switch, host.guid, host.port_guids) == (False, 0xa0, {2: 0xa5})
    assert (leaf.lids, spine.lids, host.lids) == ({0: 6}, {0: 7}, {2: 9})


def shape(topology):
    """The cables, between ports that are known by GUID, number, description and LID."""
    lids = topology.lids()
    return {frozenset((port.guid, port.number, port.node.description, lids[port.end])
                      for port in cable) for cable in topology.cables()}


@pytest.fixture(scope="module")
def captures(tmp_path_factory):
    """What the tools print of one subnet, before a manager has swept it and after."""
    work = tmp_path_factory.mktemp("captures")
    topology = generate("fattree", "3x2x2x2", missing=2, shuffle=True)
    for node in topology.switches:
        node.nr_ports += 1
    (work / "t.net").write_text(netfile.render(topology))
    with opensm.simulated(work / "t.net", work) as start:
        texts = {"no LIDs": start("iblinkinfo").communicate()[0]}
        opensm.sweep(start, work, "minhop")
        return texts | {tool: start(*tool.split()).communicate()[0] for tool in TOOLS}


TOOLS = ["ibnetdiscover", "ibnetdiscover -s", "ibnetdiscover -f", "ibnetdiscover -g",
         "ibnetdiscover -p", "ibnetdiscover -p -s", "iblinkinfo", "iblinkinfo --line",
         "iblinkinfo --additional", "iblinkinfo --line --switches-only",
         "iblinkinfo --switches-only"]


@pytest.mark.parametrize("tool", TOOLS[1:-1])
def test_all_the_tools_tell_of_one_subnet(captures, tool):
    topology = netfile.parse(captures[tool], "x")
    assert (len(topology.switches), len(topology.adapters)) == (14, 12)
    assert shape(topology) == shape(netfile.parse(captures["ibnetdiscover"], "x"))
    assert all(port.node.lids[port.number] == lid for port, lid in topology.lids().items())


@pytest.mark.parametrize("tool", ["no LIDs", TOOLS[-1]])
def test_a_listing_without_lids_or_without_guids(captures, tool):
    def names(text):
        return {frozenset((port.node.description, port.number) for port in cable)
                for cable in netfile.parse(text, "x").cables()}

    assert names(captures[tool]) == names(captures["ibnetdiscover"])


@pytest.mark.parametrize("tool", ["ibnetdiscover -p", "iblinkinfo", "iblinkinfo --line"])
def test_a_listing_that_was_cut_short_is_refused(captures, tool):
    with pytest.raises(TopologyError, match=r"^x:\d+: dangling link"):
        netfile.parse("\n".join(captures[tool].splitlines()[:-8]), "x")


def test_nodes_that_a_listing_cannot_tell_apart(captures):
    text = re.sub(r"(host|sw)\d+", r"\1", captures["no LIDs"])
    with pytest.raises(TopologyError, match="--line' tells them apart"):
        netfile.parse(text, "x")


@pytest.mark.parametrize("noise", [
    b"ibwarn: [4107] mad_rpc: _do_madrpc failed; dport (DR path slid 0; dlid 0; 0,1,9)",
    b"/build/v44~rc+1/query_smp.c:197; umad (DR path slid 0; dlid 0; 0,1,9) bad status 110",
    b"# salle des serveurs, \xe9tage 2",
], ids=["ibwarn", "libibnetdisc", "latin-1"])
def test_noise_between_the_lines_changes_nothing(tmp_path, noise):
    (tmp_path / "x").write_bytes(DISCOVERED.encode().replace(b"\n", b"\n" + noise + b"\n"))
    assert shape(netfile.load(tmp_path / "x")) == shape(netfile.parse(DISCOVERED, "x"))


def test_lids_that_cannot_be_kept():
    topology = netfile.parse(DISCOVERED.replace("lid 7 lmc 0", "lid 6 lmc 0")
                             .replace("lid 9 lmc", "lid 65535 lmc"), "x")
    assert list(topology.lids().values()) == [6, 1, 2]
    assert [note[:34] for note in topology.notes] == ["x:18: LID 6 already belongs to 'S-"]
    assert "LMC" in netfile.parse(DISCOVERED.replace("9 lmc 0", "8 lmc 1"), "x").notes[0]


def test_include_and_do(tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/nodes").write_text(BY_HAND)
    (tmp_path / "parts/all").write_text('include "nodes"\nSwitch 4 "t"\n')
    (tmp_path / "x").write_text("""include "parts/all"
        do Unlink "h"
        do ReLink "h"[1]
        do Link "h"[2] "t"[4]
        do Guid "t" 0x77
        do Baselid "h"[2] 40
        do Verbose 1""")
    s, h, t = netfile.load(tmp_path / "x").nodes
    assert (h.peers, s.peers) == ({1: (s, 1), 2: (t, 4)}, {1: (h, 1)})
    assert (t.guid, h.lids) == (0x77, {2: 40})


@pytest.mark.parametrize("line, message", [
    ('include "x"', "x:1: more than the limit of 8 includes"),
    ('include "absent"', "x:1: cannot include 'absent': No such file"),
    ('include "nodes"\ninclude "nodes"', "nodes:1: 's' is already defined on line 1"),
    ('include "nodes"\nCa 1 "h"', "x:2: 'h' is already defined on line 5 of .*nodes"),
    ('include "nodes"\ndo Link "s"[1] "s"[3]', "x:2: 's'.1. is already cabled"),
    ('include "nodes"\ndo Unlink "g"', "x:2: 'g' is not defined"),
    ("do !script", "x:1: expected Link"),
])
def test_a_fault_in_include_or_do(tmp_path, line, message):
    (tmp_path / "nodes").write_text(BY_HAND)
    (tmp_path / "x").write_text(line)
    with pytest.raises(TopologyError, match=message):
        netfile.load(tmp_path / "x")


def test_missing_guids_are_invented_and_distinct():
    taken = FIRST_ADAPTER_GUID + 1
    topology = netfile.parse(f'{BY_HAND}caguid={taken:#x}\nCa 1 "late"\n', "x")
    guids = [node.guid for node in topology.nodes] + [*topology.nodes[1].port_guids.values()]
    assert len(set(guids)) == 5 and all(guids)


@pytest.mark.parametrize("change", [
    lambda text: text.replace("\n", "\r\n"),
    lambda text: text.replace("\n", "\r"),
    lambda text: "\ufeff" + text,
    lambda text: text.replace("\t", "   "),
    lambda text: text.replace("\t", "\xa0"),
    lambda text: text.replace("\n", " \n\n  "),
    lambda text: text.replace("\n\n", "\n").rstrip(),
    lambda text: text.replace("[", " [ ").replace("]", " ] ").replace("=", " = "),
], ids=["crlf", "cr", "bom", "spaces", "no-break", "loose", "tight", "brackets"])
def test_the_way_it_was_saved_changes_nothing(tmp_path, change):
    (tmp_path / "x").write_bytes(change(DISCOVERED).encode())
    assert (netfile.render(netfile.load(tmp_path / "x")) ==
            netfile.render(netfile.parse(DISCOVERED, "x")))


def test_another_encoding_is_named(tmp_path):
    (tmp_path / "x").write_text(BY_HAND, encoding="utf-16")
    with pytest.raises(TopologyError, match="x: not UTF-8"):
        netfile.load(tmp_path / "x")


@pytest.mark.parametrize("old, new, message", [
    ('[1] "h"[1]', '[1] "g"[1]', "2: dangling link.*'g', which is not defined"),
    ('[2] "s"[2]', "", "3: dangling link.*on line 5 does not list"),
    ('[2] "s"[2]', '[2] "s"[3]', "3: contradictory link.*on line 7"),
    ('[2] "h"[2]', '[1] "h"[2]', "3: .* already cabled on line 2"),
    ('[2] "h"[2]', '[5] "h"[2]', "3: 's' has no port 5"),
    ('[2] "h"[2]', '[2] "h"[0]', "3: 'h' has no port 0"),
    ('[2] "h"[2]', '[2] "s"[2]', "3: .* cabled to itself"),
    ('[2] "h"[2]\n\nHca 2 "h"\n[1] "s"[1]\n[2]', '[2] "h"[2](7)\n\nHca 2 "h"\n[1] "s"[1]\n[2](8)',
     "7: contradictory link.*another GUID on line 3"),
    ('Hca 2 "h"', 'Hca 2 "s"', "5: 's' is already defined on line 1"),
    ('Hca 2 "h"', 'Hca 255 "h"', "5: 'h' has 255 ports"),
    ('Hca 2 "h"', "Hca 2 h", "5: expected a node"),
    ('Switch 4 "s"', "", "2: a link comes before"),
    ("\n\n", '\ncaguid=9\nCa 1 "a"\ncaguid=9\n', "7: GUID 0x9 already belongs to 'a'"),
    ("\n\n", f"\n{'#' * 2000}\n", "4: more than the limit of 1024 characters"),
    (BY_HAND, "# nothing\n", " no Switch or Ca"),
], ids=lambda text: text[:24])
def test_a_fault_gets_its_file_and_line(old, new, message):
    with pytest.raises(TopologyError, match=f"^lab.net:{message}"):
        netfile.parse(BY_HAND.replace(old, new), "lab.net")


def test_the_limit_on_switches():
    text = "".join(f'Switch 1 "s{number}"\n' for number in range(MAX_SWITCHES))
    assert len(netfile.parse(text, "x").switches) == 2048
    with pytest.raises(TopologyError, match="x:2049: more than the limit of 2048 switches"):
        netfile.parse(text + 'Switch 1 "one more"\n', "x")


@pytest.mark.parametrize("family, size, switches, adapters, trunks", [
    ("ring", "5", 5, 5, 5), ("mesh", "3x4", 12, 12, 17), ("torus", "2x3x5", 30, 30, 75),
    ("hypercube", "4", 16, 16, 32), ("fattree", "6x3", 9, 18, 18), ("dragonfly", "4x2", 36, 36, 90),
    ("random", "20", 20, 20, 40), ("fattree", "2x2x4x2", 20, 16, 32),
    ("fattree", "2x2x2x2x4x2", 56, 32, 96),
])
def test_generated_files_read_back(family, size, switches, adapters, trunks):
    text = netfile.render(generate(family, size, shuffle=True))
    topology = netfile.parse(text, "x")
    assert (len(topology.switches), len(topology.adapters)) == (switches, adapters)
    assert len(list(topology.cables())) == adapters + trunks
    assert netfile.render(topology) == text != netfile.render(generate(family, size))


def test_a_description_is_drawn_as_text():
    topology = netfile.parse(BY_HAND, "x")
    awkward = topology.nodes[0].description = r'a"]; b -- c; \N &amp; <b> \ '.strip()
    svg = subprocess.run(["dot", "-Tsvg"], input=draw(topology), text=True, check=True,
                         stdout=subprocess.PIPE).stdout
    texts = [element.text for element in ElementTree.fromstring(svg).findall(".//{*}text")]
    assert sorted(texts) == sorted([awkward, "h", "1", "1", "2", "2"])


def test_a_full_name_means_the_node_that_is_listed_under_it():
    fabric = Fabric("t")
    fabric.stations = [Station.parse(index, f"host {name} 1 fe80::1 1 1 on 00")
                       for index, name in enumerate(["t.a", "t.t.a"])]
    assert [fabric.station(name).index for name in ("a", "t.a", "t.t.a")] == [0, 0, 1]
