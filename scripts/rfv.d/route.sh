# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash

route_help() {
	cat <<-'EOF'
	rfv route FILE DIR [--quick | --fit | --min-hop] [--lanes N]
	    Route the topology in FILE with LASH, in as few lanes as a search finds,
	    and write dumps for ibdmchk into DIR. Needs no kernel module.
	    --lanes N   the lanes that there are, 1 to 15 (default: 15)
	    --quick     do not search
	    --fit       search only until the lanes suffice, as the subnet manager does
	    --min-hop   balanced shortest paths in one lane, which can deadlock
	EOF
}

route_main() {
	exec "$RFV_HOME/rfv.d/rfv-topology" route "$@"
}
