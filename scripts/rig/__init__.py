# SPDX-License-Identifier: GPL-2.0-only
"""Builds the modules for a cached kernel, and runs commands in QEMU guests."""
