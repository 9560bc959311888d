# SPDX-License-Identifier: GPL-2.0-only
"""Reading, writing and drawing topologies."""

import subprocess
from xml.etree import ElementTree

import pytest

from rfv_topology import netfile
from rfv_topology.draw import draw
from rfv_topology.generate import generate
from rfv_topology.model import MAX_SWITCHES, TopologyError
from rfv_topology.simulator import Fabric, Station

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


def test_missing_guids_are_invented_and_distinct():
    taken = netfile.FIRST_ADAPTER_GUID + 1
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
    ("random", "20", 20, 20, 40),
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
