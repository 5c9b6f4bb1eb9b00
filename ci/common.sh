# shellcheck shell=bash
# Functions that the scripts in this folder share. Call them from the repository's root.

# Installs those of the named Debian packages that are missing.
install_packages() {
  local missing=() package sudo=()
  if ! command -v apt-get >/dev/null; then
    echo "There is no apt here, so these are assumed to be installed: $*" >&2
    return
  fi
  for package in "$@"; do
    if [[ $(dpkg-query -W -f='${db:Status-Status}' "$package" 2>/dev/null) != installed ]]; then
      missing+=("$package")
    fi
  done
  ((${#missing[@]} > 0)) || return 0
  echo "Installing ${missing[*]}" >&2
  ((EUID == 0)) || sudo=(sudo)
  # Scripts may run side by side, and a second apt would fail on the lock.
  flock /etc/apt "${sudo[@]}" apt-get update -qq
  flock /etc/apt "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}

install_build_packages() {
  local packages=(
    g++ cmake ninja-build pkg-config python3 time
    libbenchmark-dev libcli11-dev libfmt-dev libgtest-dev libhdf5-dev libhwloc-dev liburing-dev
    libtomlplusplus-dev libxxhash-dev nlohmann-json3-dev python3-matplotlib python3-scipy
    libdeflate-dev libzstd-dev zlib1g-dev
  )
  install_packages "${packages[@]}"
  [[ -z ${Kokkos_ROOT:-} ]] || return 0
  # Debian 12 has Kokkos only as a part of Trilinos. By now apt has its lists.
  if [[ $(apt-cache show libkokkos-dev 2>/dev/null) == *"Version: "[5-9]* ]]; then
    install_packages libkokkos-dev
  else
    install_packages libtrilinos-kokkos-dev libtrilinos-kokkos-kernels-dev
  fi
}

build_requirements() {
  python -c 'import tomllib
print(*tomllib.load(open("pyproject.toml", "rb"))["build-system"]["requires"], sep="\n")'
}

# Makes and enters a Python environment that has what the package is built with.
install_python_tools() {
  install_build_packages
  install_packages python3-dev python3-venv
  [[ -d build-python/venv ]] || /usr/bin/python3 -m venv build-python/venv
  export VIRTUAL_ENV=$PWD/build-python/venv UV_SYSTEM_CERTS=1
  PATH=$VIRTUAL_ENV/bin:$PATH
  # uv unpacks PyTorch several times faster than pip.
  pip install --quiet uv
  build_requirements | uv pip install --quiet --requirements -
}

# own_apt FOLDER ARCHITECTURE SUITE...: fetches the package lists of those Debian suites into FOLDER.
# `apt-get -c FOLDER/config` then uses the lists, and ignores what this machine has installed.
own_apt() {
  local folder=$1 architecture=$2 suite
  mkdir -p "$folder"/{lists,cache/archives}/partial "$folder/none"
  for suite in "${@:3}"; do
    echo "deb [arch=$architecture signed-by=/usr/share/keyrings/debian-archive-keyring.gpg]" \
      "${DEBIAN_MIRROR:-http://deb.debian.org/debian} $suite main"
  done >"$folder/sources.list"
  : >"$folder/status"
  cat >"$folder/config" <<END
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
#clear APT::Architectures;
APT::Architecture "$architecture";
APT::Architectures "$architecture";
Dir::Etc::SourceList "$folder/sources.list";
Dir::Etc::SourceParts "$folder/none";
Dir::Etc::PreferencesParts "$folder/none";
Dir::State "$folder";
Dir::State::status "$folder/status";
Dir::Cache "$folder/cache";
Acquire::Languages "none";
APT::Install-Recommends "false";
APT::Sandbox::User "$(id -un)";
Debug::NoLocking "true";
END
  timeout 600 apt-get -qq -c "$folder/config" update --error-on=any
}

# unpack_packages DOWNLOADS FOLDER: unpacks all .deb files in DOWNLOADS into FOLDER. FOLDER appears
# only when it is complete.
unpack_packages() {
  local package
  for package in "$1"/*.deb; do dpkg -x "$package" "$1/files"; done
  mv "$1/files" "$2"
  rm "$1"/*.deb
}

# kernel_headers ROOT: prints the build folder of the kernel headers that were unpacked under ROOT,
# having pointed its Makefile there and not at /usr/src.
kernel_headers() {
  local found=("$1"/usr/src/linux-headers-*-amd64)
  sed -i -E "s#([ =])/usr/src/#\1$1/usr/src/#" "${found[0]}/Makefile"
  echo "${found[0]}"
}

# build_module SOURCE OUTPUT HEADERS [MAKE ARGUMENTS...]: builds in a copy, and fails on any warning.
build_module() {
  local source=$1 output=$2 headers=$3
  shift 3
  rm -rf "$output"
  mkdir -p "$output"
  cp "$source"/{Kbuild,*.[ch]} "$output"
  # Without BTF, which would need pahole.
  make -s -j "$(nproc)" -C "$headers" M="$output" W=1 CONFIG_DEBUG_INFO_BTF_MODULES= "$@" modules \
    2>&1 | tee "$output/log"
  ((PIPESTATUS[0] == 0)) && ! grep -qiE '(warning|error):' "$output/log"
}
