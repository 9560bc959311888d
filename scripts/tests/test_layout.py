# SPDX-License-Identifier: GPL-2.0-only
"""The checks of the layout find faults that are planted in small trees."""

from pathlib import Path

import pytest

from rig.build import call
from support import layout

LOW = "int low(void) { return 1; }"
HIGH = "int low(void); int high(void) { return low(); }"


def compiled(directory, **sources):
    for name, text in sources.items():
        call("gcc", "-c", "-xc", "-o", directory / f"{name}.o", "-", stdin=text)
    return [directory / f"{name}.o" for name in sources]


def test_calls_downwards_and_outwards_pass(tmp_path):
    outer = "int high(void), elsewhere(void); int top(void) { return high() + elsewhere(); }"
    assert not list(layout.check_order(compiled(tmp_path, a=LOW, b=HIGH, c=outer)))


def test_a_static_namesake_is_not_a_definition(tmp_path):
    objects = compiled(tmp_path, a=HIGH, b=f"static {LOW} int other(void) {{ return low(); }}")
    assert not list(layout.check_order(objects))


def test_a_call_upwards_is_named_with_a_better_order(tmp_path):
    assert list(layout.check_order(compiled(tmp_path, b=HIGH, a=LOW))) == [
        "b.c uses low of a.c, which Kbuild lists after it", "this order would do: a.o b.o"]


@pytest.mark.parametrize("use, definition", [
    ("int back(void); int low(void) { return back(); }", "int back(void) { return 0; }"),
    ("extern int back; int low(void) { return back; }", "int back;"),
    ("extern const int back; int low(void) { return back; }", "const int back = 1;"),
    (f"int back(void); int (*hook)(void) = back; {LOW}", "int back(void) { return 0; }"),
], ids=["call", "variable", "constant", "pointer"])
def test_a_circle_is_named_with_its_symbols(tmp_path, use, definition):
    top = f"int high(void); int top(void) {{ return high(); }} {definition}"
    objects = compiled(tmp_path, a=use, b=HIGH, c=top, bystander=HIGH.replace("high", "aside"))
    assert list(layout.check_order(objects)) == [
        "a circle: a.c -> c.c -> b.c -> a.c",
        "  a.c uses back of c.c", "  c.c uses high of b.c", "  b.c uses low of a.c"]


@pytest.mark.parametrize("module, complaints", [
    ("drivers/cm", ["a.c uses ib_pack of Linux's ib_core"]),
    ("drivers/bridge", []),
])
def test_only_some_modules_link_against_linux_rdma(tmp_path, module, complaints):
    symvers = tmp_path / "Module.symvers"
    symvers.write_text("0x1\tib_pack\tdrivers/infiniband/core/ib_core\tEXPORT_SYMBOL\t\n"
                       "0x2\tkfree\tvmlinux\tEXPORT_SYMBOL\t\n")
    objects = compiled(tmp_path, a="void ib_pack(), kfree(); void f() { ib_pack(); kfree(); }")
    assert list(layout.check_linkage(Path(module), objects, symvers)) == complaints


TREE = {
    "include/refverbs/device.h": "",
    "include/refverbs/mad.h": "#include <refverbs/device.h>",
    "include/refverbs/provider.h": "",
    "include/refverbs/sa.h": "#include <refverbs/provider.h>",
    "drivers/core/Kbuild": "",
    "drivers/core/core.h": "",
    "drivers/sm/Kbuild": "",
    "drivers/sm/sm.h": '#include <refverbs/mad.h>\n#include "sm.h"',
    "drivers/sm/leaky.h": "#include <refverbs/provider.h>",
}
PROVIDER = "include/refverbs/provider.h: not meant for drivers/sm"
FOREIGN = "drivers/core/core.h: not a header of drivers/sm"


def include_complaints(top, source, text):
    for name, content in {**TREE, source: text}.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(content)
    return list(layout.check_includes(top, Path(source)))


def test_the_headers_of_a_row_pass(tmp_path):
    text = '#include <linux/list.h>\n#include <refverbs/device.h>\n#include "../sm.h"'
    assert not include_complaints(tmp_path, "drivers/sm/sa/a.c", text)


@pytest.mark.parametrize("line, complaint", [
    ("#include <refverbs/provider.h>", PROVIDER),
    ('# include "refverbs/provider.h"', PROVIDER),
    ('#include "leaky.h"', f"drivers/sm/leaky.h -> {PROVIDER}"),
    ("#include <refverbs/sa.h>", f"include/refverbs/sa.h -> {PROVIDER}"),
    ('#include "../core/core.h"', FOREIGN),
    ("#include <../drivers/core/core.h>", FOREIGN),
    ('#include "core.h"', "core.h: not a header of drivers/sm"),
])
def test_a_wrong_header_is_named_with_the_way_to_it(tmp_path, line, complaint):
    assert include_complaints(tmp_path, "drivers/sm/a.c", line) == [
        f"drivers/sm/a.c -> {complaint}"]


def test_a_subdirectory_can_have_a_stricter_row(tmp_path):
    assert include_complaints(tmp_path, "drivers/sm/route/a.c", '#include "../sm.h"') == [
        "drivers/sm/route/a.c -> drivers/sm/sm.h -> include/refverbs/mad.h: "
        "not meant for drivers/sm/route"]


def test_a_new_directory_needs_a_row(tmp_path):
    assert include_complaints(tmp_path, "drivers/new/a.c", "") == [
        "drivers/new/a.c: its directory has no row in HEADERS"]


@pytest.mark.parametrize("patterns, complaints", [
    ("Kbuild a/", []),
    ("* a/*.c a/b/", []),
    ("Kbuild a/ gone/ a/gone.c", ["F: gone/ matches no file", "F: a/gone.c matches no file"]),
    ("Kbuild a/*", ["no F: line covers a/b/Kbuild"]),
    ("a/", ["no F: line covers Kbuild"]),
])
def test_maintainers_and_the_files_must_agree(patterns, complaints):
    text = "".join(f"F:\t{pattern}\n" for pattern in patterns.split())
    files = [Path("Kbuild"), Path("a/a.c"), Path("a/b/Kbuild")]
    assert list(layout.check_maintainers(text, files)) == complaints
