# SPDX-License-Identifier: GPL-2.0-only
"""InfiniBand topologies: read, generate, draw, route and dump them."""
