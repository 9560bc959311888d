# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash

route_help() {
	cat <<-'EOF'
	rfv route FILE [DIR] [--quick | --fit | --min-hop] [--lanes N] [--lfts OUT] [--json]
	    Route the topology in FILE ('-' for standard input) free of credit loops, and
	    print its lanes, load and path lengths. FILE is the output of ibnetdiscover or
	    iblinkinfo, or an ibsim file. DIR gets dumps for ibdmchk. Needs no kernel module.
	    --lanes N   the lanes that there are, 1 to 15 (default: 15); paths that do not
	                fit are made longer
	    --quick     do not search for fewer lanes or a lighter load
	    --fit       search only as far as needed, as the subnet manager does
	    --min-hop   balanced shortest paths in one lane, which can deadlock
	    --lfts OUT  route in one lane, and write the tables for 'opensm -R file -U OUT'
	    --json      print the figures as JSON
	EOF
}

route_main() {
	exec "$RFV_HOME/rfv.d/rfv-topology" route "$@"
}
