# Sourced by run, run-tests and .ci/run, from the project's root. Makes the environment if it is missing, and puts it
# first on PATH. It lives in the user's cache, named after the file that describes it, so checkouts share it and a
# changed file gives a new one.

checksum() { cksum <"$1" | cut -d' ' -f1; }

cache=${XDG_CACHE_HOME:-$HOME/.cache}/regraft
prefix=$cache/env-$(checksum environment.yml)

# make_environment PREFIX FILE WHAT
make_environment() {
  local tool
  [ -e "$1/.complete" ] && return
  for tool in micromamba mamba conda; do
    command -v "$tool" >/dev/null || continue
    echo "Making $3 in $1 with $tool. This happens once." >&2
    rm -rf "$1"
    mkdir -p "$cache"
    CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true "$tool" env create --quiet --prefix "$1" --file "$2" >&2
    touch "$1/.complete"
    return
  done
  echo "regraft takes its compiler and libraries from conda-forge, and needs micromamba, mamba or conda for that." >&2
  echo "Get one at https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html" >&2
  exit 1
}

install_test_tools() {
  REGRAFT_VIEWERS=$cache/viewers-$(checksum tests/environment.yml)
  export REGRAFT_VIEWERS
  make_environment "$REGRAFT_VIEWERS" tests/environment.yml "an environment with Graphviz and Firefox"
  local stamp
  stamp=$prefix/.test-tools-$(checksum tests/requirements.txt)
  [ -e "$stamp" ] && return
  echo "Installing the Python test tools." >&2
  python -m pip install --quiet --root-user-action ignore --requirement tests/requirements.txt >&2
  touch "$stamp"
}

# build PRESET FOLDER [TARGET]
build() {
  # A folder that was configured in another environment, or in another place, starts afresh.
  if [ "$(cat "$2/.configured" 2>/dev/null)" != "$prefix $PWD" ]; then
    cmake --preset "$1" --fresh --log-level WARNING >&2
    echo "$prefix $PWD" >"$2/.configured"
  fi
  # With no source newer than the last build, not even Ninja needs to start.
  local target=${3:-all}
  local stamp=$2/.built-$target
  [ -e "$stamp" ] && [ -e "$2/bin/regraft" ] && [ "$stamp" -nt "$2/.configured" ] &&
    [ -z "$(find CMake* cmake core patterns passes io apps packaging tests -newer "$stamp" -print -quit)" ] && return
  touch "$stamp.new"
  ninja -C "$2" -j "$(nproc)" "$target" >&2
  mv "$stamp.new" "$stamp"
}

make_environment "$prefix" environment.yml "the build environment"
export PATH=$prefix/bin:$PATH CMAKE_PREFIX_PATH=$prefix CXX=$prefix/bin/g++ PYTHONNOUSERSITE=1
export CCACHE_BASEDIR=$PWD
