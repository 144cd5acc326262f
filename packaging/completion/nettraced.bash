# shellcheck shell=bash
# Flags and their values come from --help, so they cannot fall behind the program.

_nettraced() {
	# shellcheck disable=SC2034 # _init_completion sets them all
	local cur prev words cword split
	_init_completion -s || return

	local help usage offered=
	help=$("$1" --help 2>/dev/null)
	usage=$(sed -n "s/^  \(--[a-z-]*\) \([^ ]\+\).*/\1 \2/p" <<<"$help" | grep -F -m1 -e "$prev ")
	[[ $prev == --* ]] || usage=

	case ${usage#* } in
	FILE | "[FILE]" | PATH) _filedir ;;
	DIR) _filedir -d ;;
	PID) _pids ;;
	USER) offered=$(compgen -u) ;;
	GROUP) offered="none $(compgen -g)" ;;
	*"|"*) offered=$(tr '|' ' ' <<<"${usage#* }") ;;
	"") $split || offered=$(grep -oE -e '--[a-z][a-z-]+' <<<"$help" | sort -u) ;;
	esac
	[[ -z $offered ]] || mapfile -t COMPREPLY < <(compgen -W "$offered" -- "$cur")
}

complete -F _nettraced nettraced
