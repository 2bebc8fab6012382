# shellcheck shell=sh
# Programs that Debian lacks, from conda-forge.

CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/pmu

# PACKAGE VERSION [OTHER=VERSION]: as `need`, for a package of conda-forge. Its programs are then in $CONDA.
need_conda() {
	prefix=$CACHE/conda/$1-$2
	export CONDA="$prefix/bin"
	[ ! -e "$prefix/installed" ] || return 0
	if ! have micromamba; then
		skip_unavoidable "checks that use $1 $2" "it comes from conda-forge, and micromamba is not installed"
		return 1
	fi
	mkdir -p "$CACHE/conda"
	(
		flock 9
		[ ! -e "$prefix/installed" ] || exit 0
		rm -rf "$prefix"
		micromamba create -q -y -p "$prefix" --override-channels -c conda-forge "$1=$2" ${3:+"$3"} &&
			: >"$prefix/installed"
	) 9>"$prefix.lock" >conda.log 2>&1 && return
	skip_unavoidable "checks that use $1 $2" "micromamba could not install it: $(tail -n 1 conda.log)"
	return 1
}
