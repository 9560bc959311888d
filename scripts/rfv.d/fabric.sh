# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash

fabric_help() {
	cat <<-'EOF'
	rfv fabric generate FAMILY SIZE [--hosts N] [--missing N] [--shuffle] [--seed N]
	    Print a topology: ring 5, mesh 4x4, torus 6x6x6, hypercube 5,
	    fattree 16x8 (leaves x spines), dragonfly 4x2 or random 64.
	    --hosts N     adapters on each switch, or on each leaf
	    --missing N   leave out N cables, chosen by the seed
	    --shuffle     mix up the switches' GUIDs and port numbers
	rfv fabric draw FILE [--no-hosts]
	    Print a topology for Graphviz: rfv fabric draw FILE | dot -Tsvg >fabric.svg
	EOF
}

fabric_main() {
	case ${1:-} in
	draw | generate) exec "$RFV_HOME/lib/rfv-topology" "$@" ;;
	"") bad_usage "no command given" ;;
	*) bad_usage "unknown command '$1'" ;;
	esac
}
