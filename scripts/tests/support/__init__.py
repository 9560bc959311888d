# SPDX-License-Identifier: GPL-2.0-only
"""What several end-to-end tests share: peers, workloads and the tools of other stacks."""
