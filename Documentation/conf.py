# SPDX-License-Identifier: GPL-2.0-only
"""Sphinx's settings. "make docs" puts the path of Linux's source in $srctree."""

import os
import subprocess
import sys
from pathlib import Path

linux = Path(os.environ["srctree"])
sys.dont_write_bytecode = True
sys.path.append(str(linux / "Documentation/sphinx"))

project = "Refverbs"
extensions = ["kerneldoc", "sphinx.ext.graphviz"]
primary_domain = "c"
highlight_language = "none"
html_show_copyright = False
html_theme_options = {"page_width": "1100px", "sidebar_width": "250px"}
graphviz_output_format = "svg"
smartquotes = False

kerneldoc_bin = str(linux / "scripts/kernel-doc")
kerneldoc_srctree = str(Path(__file__).resolve().parents[1])
c_id_attributes = ["__always_inline", "__force", "__init", "__must_check", "__percpu", "__rcu",
                   "__user"]

top = Path(kerneldoc_srctree)
(top / "build").mkdir(exist_ok=True)
(top / "build/cm-states.dot").write_bytes(subprocess.check_output(top / "scripts/cm-diagram"))
