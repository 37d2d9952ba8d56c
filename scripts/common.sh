#!/usr/bin/env bash
# Sourced by the other scripts: moves to the root of the checkout and names the cache.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

export PYBPF_CACHE=${PYBPF_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/pybpf}
export VENV=$PYBPF_CACHE/venv

as_root() {
	if ((EUID == 0)); then
		"$@"
	else
		sudo --preserve-env env "PATH=$PATH:/usr/sbin:/sbin" "$@"
	fi
}
