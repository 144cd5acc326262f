#!/bin/bash
# Runs 1.sh, 2.sh and so on from the shared folder as they appear, until the file "end" does.

# Waiting on a pipe starts no process, which matters under emulation.
exec {never}<> <(:)
number=1
until [ -e end ]; do
	if [ -e "$number.sh" ]; then
		bash -e -o pipefail "$number.sh" >"$number.out" 2>&1 {never}>&-
		echo $? >"$number.status"
		number=$((number + 1))
	else
		read -r -t 0.05 -u "$never"
	fi
done
exit 0
