# shellcheck shell=bash
# Commands and flags come from --help, and targets and profiles from the daemon.

# Offers the lines of its input. `compgen -W` would run a process's name as shell code.
_nettracectl_offer() {
	local line quoted
	while IFS= read -r line; do
		printf -v quoted %q "$line"
		[[ $quoted != "$cur"* ]] || COMPREPLY+=("$quoted")
	done
}

_nettracectl() {
	# shellcheck disable=SC2034 # _init_completion sets them all
	local cur prev words cword split
	_init_completion -s || return

	local program=("$1") command='' i
	for ((i = 1; i < cword; i++)); do
		case ${words[i]} in
		--runtime-dir) program+=(--runtime-dir "${words[++i]}") ;;
		--runtime-dir=*) program+=("${words[i]}") ;;
		--) _command_offset $((i + 1)) && return ;;
		-*) ;;
		*) command=${command:-${words[i]}} ;;
		esac
	done

	case $prev in
	-p | --pid) _nettracectl_offer < <("${program[@]}" ps 2>/dev/null | awk 'NR > 1 { print $1 }') ;;
	-n | --name) _nettracectl_offer < <("${program[@]}" ps 2>/dev/null | awk -F '  +' 'NR > 1 { print $2 }') ;;
	--profile) _nettracectl_offer < <("${program[@]}" profiles 2>/dev/null | awk '/^[^ ]/ { print $1 }') ;;
	--mode) _nettracectl_offer < <(printf '%s\n' cpu wall allocations exceptions locks holders deadlocks growth crash awaits) ;;
	--frames) _nettracectl_offer < <(printf '%s\n' all managed app) ;;
	--names) _nettracectl_offer < <(printf '%s\n' source runtime) ;;
	--by) _nettracectl_offer < <(printf '%s\n' thread endpoint) ;;
	--format) _nettracectl_offer < <("$1" report --help | sed -n '/^Output formats:/,$s/^  \([a-z]*\) .*/\1/p') ;;
	-o | --output | --token-file) _filedir ;;
	--runtime-dir | --symbols) _filedir -d ;;
	-d | --duration | --since | --until | --at | --interval | --providers | --buffersize | --rows | --delay | --listen) ;;
	--thread | --endpoint | --app | --origin) ;;
	*)
		if [[ $command =~ ^(report|why|diff)$ && $cur != -* ]]; then
			_filedir nettrace
		elif [[ $command || $cur == -* ]]; then
			_nettracectl_offer < <("$1" ${command:+"$command"} --help 2>/dev/null |
				sed -n '/^Options:/,/^$/s/^ *\(-., \)\?\(--[a-z-]*\).*/\2/p')
		else
			_nettracectl_offer < <("$1" --help | sed -n '/^Commands:/,/^$/s/^  \([a-z]*\) .*/\1/p')
		fi
		;;
	esac
}

complete -F _nettracectl nettracectl
