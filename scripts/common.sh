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

# private_apt STATE ARCH ARGUMENT... runs apt-get in a state directory of its own, without root.
private_apt() {
	apt-get -qq -oDir::State="$1" -oDir::State::status="$1/status" -oDir::Cache="$1" \
		-oDir::Etc::SourceList="$1/sources.list" -oDir::Etc::SourceParts=- \
		-oAPT::Architecture="$2" -oAPT::Architectures="$2" -oAPT::Sandbox::User=root \
		-oAcquire::Languages=none -oAcquire::Retries=3 -oDebug::NoLocking=true \
		-oAcquire::IndexTargets::deb::DEP-11::DefaultEnabled=false "${@:3}" >&2
}

# private_apt_update STATE ARCH deb|deb-src makes that directory, with Debian 12's list of packages.
private_apt_update() {
	local keyring=/usr/share/keyrings/debian-archive-keyring.gpg

	mkdir -p "$1"/{lists,archives}/partial
	touch "$1/status"
	echo "$3 [signed-by=$keyring] ${DEBIAN_MIRROR:-http://deb.debian.org/debian} bookworm main" \
		>"$1/sources.list"
	private_apt "$1" "$2" update
}
