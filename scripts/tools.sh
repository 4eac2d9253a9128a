# shellcheck shell=bash
# Finds or installs what the other scripts need. Source it from the repository's root.

TARGET_DIR=${CARGO_TARGET_DIR:-target}
[[ $TARGET_DIR == /* ]] || TARGET_DIR=$PWD/$TARGET_DIR
NODE_DIR=$TARGET_DIR/tools/node
PYTHON_DIR=$TARGET_DIR/tools/python
CLIENTS_DIR=$PWD/tests/clients

step() { printf '\n==> %s\n' "$*" >&2; }

fail() {
  printf 'error: %s\n' "$*" >&2
  exit 1
}

has() { command -v "$1" >/dev/null; }

# install_package WHAT APT_PACKAGE BREW_PACKAGE [OTHER_WAY]
install_package() {
  local what=$1 apt_package=$2 brew_package=$3 other_way=${4:+ $4}
  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120) by_hand
  if has apt-get; then
    by_hand="sudo apt-get install $apt_package"
    if ((EUID != 0)); then
      sudo -n true 2>/dev/null ||
        fail "$what is missing, and installing it takes root. Run: $by_hand.$other_way"
      apt=(sudo -n "${apt[@]}")
    fi
    step "Installing $what with apt-get"
    # One unreachable source fails the update, though the package may come from another.
    "${apt[@]}" update || true
    "${apt[@]}" install -y --no-install-recommends "$apt_package" && return
  elif has brew; then
    by_hand="brew install $brew_package"
    step "Installing $what with brew"
    brew install "$brew_package" && return
  else
    fail "$what is missing. Install it with your package manager (Debian calls it $apt_package).$other_way"
  fi
  fail "$what is missing, and could not be installed. Try: $by_hand.$other_way"
}

need_rust() {
  has cargo || PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin
  has cargo || fail "cargo is missing. Install Rust with rustup."
  # SQLite and the TLS library are built from C.
  has cc || install_package "A C compiler" build-essential gcc
}

# Exports TOLLPOST_BIN, which is a release build unless it was set.
need_release_binary() {
  if [[ -z ${TOLLPOST_BIN:-} ]]; then
    need_rust
    cargo build --release --locked
    TOLLPOST_BIN=$TARGET_DIR/release/tollpost
  fi
  export TOLLPOST_BIN
}

need_rust_linters() {
  cargo fmt --version &>/dev/null || rustup component add rustfmt ||
    fail "rustfmt is missing. Add it to your Rust toolchain."
  cargo clippy --version &>/dev/null || rustup component add clippy ||
    fail "Clippy is missing. Add it to your Rust toolchain."
}

need_cargo_deny() {
  local prefix=$TARGET_DIR/tools/cargo-deny
  PATH=$PATH:$prefix/bin
  has cargo-deny || from_conda_forge "$prefix" cargo-deny=0.19 ||
    cargo install --locked --root "$prefix" cargo-deny@0.19.0 ||
    fail "cargo-deny is missing, and could not be installed. Put it on the PATH."
}

need_cargo_mutants() {
  local prefix=$TARGET_DIR/tools/cargo-mutants
  PATH=$PATH:$prefix/bin
  has cargo-mutants || cargo install --debug --locked --root "$prefix" cargo-mutants@27.1.0 ||
    fail "cargo-mutants is missing, and could not be installed. Put it on the PATH."
}

need_openssl() { has openssl || install_package OpenSSL openssl openssl; }

need_curl() { has curl || install_package curl curl curl; }

need_prlimit() { has prlimit || install_package prlimit util-linux util-linux; }

need_shellcheck() { has shellcheck || install_package ShellCheck shellcheck shellcheck; }

# The verifier reads archives with the zstd of Node 22.15 and 23.8.
node_is_recent() {
  local version
  version=$(node --version 2>/dev/null) && [[ $version =~ ^v([0-9]+)\.([0-9]+) ]] &&
    ((BASH_REMATCH[1] * 1000 + BASH_REMATCH[2] >= 22015)) &&
    ((BASH_REMATCH[1] != 23 || BASH_REMATCH[2] >= 8))
}

# from_conda_forge PREFIX PACKAGE
from_conda_forge() {
  local conda
  for conda in micromamba mamba conda; do
    if has "$conda"; then
      step "Installing $2 from conda-forge into $1"
      "$conda" create --quiet --yes --prefix "$1" --override-channels -c conda-forge "$2"
      return
    fi
  done
  return 1
}

# npm comes along, since the one that a distribution packages may not run on another Node.
install_node_from_npm() {
  has npm || install_package npm npm node "Or put Node 22.15 or later, with npm, on the PATH."
  node_is_recent && return
  step "Installing Node 22 from npm into $NODE_DIR"
  rm -rf "$NODE_DIR"
  mkdir -p "$NODE_DIR"
  npm install --prefix "$NODE_DIR" --no-audit --no-fund --loglevel=error node@22 npm@10 &&
    ln -s node_modules/.bin "$NODE_DIR/bin"
}

need_node() {
  node_is_recent && has npm && return
  PATH=$NODE_DIR/bin:$PATH
  node_is_recent && has npm && return
  rm -rf "$NODE_DIR"
  from_conda_forge "$NODE_DIR" nodejs=22 || install_node_from_npm || true
  hash -r
  node_is_recent && has npm && return
  fail "Node 22.15 or later is missing, and could not be installed. Put it on the PATH, with npm."
}

# install_locked_packages DIRECTORY WHAT
install_locked_packages() {
  local directory=$1 what=$2
  local installed=$directory/node_modules/.installed-lock.json
  need_node
  cmp -s "$directory/package-lock.json" "$installed" && return
  step "Installing the $what"
  (cd "$directory" && npm ci --include=dev --ignore-scripts) ||
    fail "The $what could not be installed. Run npm ci --ignore-scripts in $directory to see why."
  cp "$directory/package-lock.json" "$installed"
}

need_node_packages() { install_locked_packages "$CLIENTS_DIR" "Node packages"; }

need_assistants() { install_locked_packages "$PWD/tests/assistants" "assistants (1.3 GB)"; }

need_script() { has script || install_package script bsdutils util-linux; }

# Sets ISOLATE to a command that runs another with no network, and ends all that it leaves running.
need_namespaces() {
  [[ $OSTYPE == linux* ]] || fail "Network namespaces need Linux."
  PATH=$PATH:/usr/sbin:/sbin
  has unshare || install_package unshare util-linux util-linux
  has ip || install_package ip iproute2 iproute2
  ISOLATE=(unshare --user --map-root-user --net --pid --mount-proc --kill-child)
  "${ISOLATE[@]}" ip link set lo up ||
    fail "This system does not let you make a network namespace inside a user namespace."
}

python_is_recent() { python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; }

make_python_environment() {
  has python3 || install_package Python python3-venv python
  if python_is_recent; then
    # Debian packages this part of the standard library apart.
    python3 -c 'import ensurepip' 2>/dev/null ||
      install_package "Python's venv module" python3-venv python
    python3 -m venv "$PYTHON_DIR"
  else
    from_conda_forge "$PYTHON_DIR" python=3.11
  fi
}

# Exports TOLLPOST_PYTHON, an interpreter that has the Python SDK. The linters are beside it.
need_python_packages() {
  local wanted=$CLIENTS_DIR/python/requirements.txt installed=$PYTHON_DIR/installed.txt
  export TOLLPOST_PYTHON=$PYTHON_DIR/bin/python
  [[ -x $TOLLPOST_PYTHON ]] && cmp -s "$wanted" "$installed" && return
  step "Installing the Python packages into $PYTHON_DIR"
  rm -rf "$PYTHON_DIR"
  make_python_environment ||
    fail "Python 3.11 or later is missing, and could not be installed. Put it on the PATH as python3."
  "$TOLLPOST_PYTHON" -m pip install --quiet --disable-pip-version-check --requirement "$wanted" ||
    fail "The Python packages in $wanted could not be installed."
  cp "$wanted" "$installed"
}

# Exports GOPATH and GO111MODULE, so that Go finds golang.org/x/mod without a network.
need_go() {
  has go || install_package Go golang-go go
  export GO111MODULE=off GOPATH=/usr/share/gocode
  [[ -d $GOPATH/src/golang.org/x/mod/sumdb ]] && return
  if has apt-get; then
    install_package "Go's sumdb packages" golang-golang-x-mod-dev go
  else
    # Go's own source has a copy, for the go command.
    GOPATH=$TARGET_DIR/tools/go
    mkdir -p "$GOPATH"
    ln -sfn "$(go env GOROOT)/src/cmd/vendor" "$GOPATH/src"
  fi
}

find_chromium() {
  local candidate
  for candidate in chromium chromium-browser google-chrome google-chrome-stable \
    "/Applications/Chromium.app/Contents/MacOS/Chromium" \
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome"; do
    # Ubuntu's package is a stub that fails where there is no snap.
    "$candidate" --version &>/dev/null && command -v "$candidate" && return
  done
  return 1
}

# Exports CHROMIUM, the browser's full path.
need_chromium() {
  local other_way="Or set CHROMIUM to the path of a Chromium or Chrome." found
  if [[ -n ${CHROMIUM:-} ]]; then
    found=$(command -v "$CHROMIUM") || fail "CHROMIUM is set to $CHROMIUM, which is not a program."
  elif ! found=$(find_chromium); then
    install_package Chromium chromium google-chrome "$other_way"
    found=$(find_chromium) || fail "Chromium was installed, but does not start. $other_way"
  fi
  export CHROMIUM=$found
}

# Debian keeps the server's programs off the PATH, where the tests look too.
need_postgres() {
  [[ -n ${TOLLPOST_TEST_PG_BIN:-} ]] || has initdb || compgen -G "/usr/lib/postgresql/*/bin/initdb" >/dev/null ||
    install_package PostgreSQL postgresql postgresql "Or set TOLLPOST_TEST_PG_BIN to where initdb is."
  PATH=$PATH:/usr/sbin
  has pgbouncer || install_package PgBouncer pgbouncer pgbouncer
}

# Sets COMPOSE to a command that can read a compose file. It needs no Docker engine.
need_compose() {
  local prefix=$TARGET_DIR/tools/compose
  # shellcheck disable=SC2034
  if docker compose version &>/dev/null; then
    COMPOSE=(docker compose)
  elif [[ -x $prefix/bin/docker-compose ]] || from_conda_forge "$prefix" docker-compose; then
    COMPOSE=("$prefix/bin/docker-compose")
  else
    fail "Docker Compose is missing. Install it, or micromamba to get it from conda-forge."
  fi
}

need_debian_packaging() {
  has dpkg || fail "A release is built on Debian or a system like it, since it needs dpkg."
  has dpkg-shlibdeps || install_package dpkg-shlibdeps dpkg-dev dpkg
}

# Sets DEBIAN_ROOT to a small Debian that systemd-nspawn can boot.
need_debian_root() {
  DEBIAN_ROOT=$TARGET_DIR/tools/debian
  ((EUID == 0)) || fail "Starting a container takes root."
  has systemd-nspawn || install_package systemd-nspawn systemd-container systemd
  [[ -d $DEBIAN_ROOT ]] && return
  has debootstrap || install_package debootstrap debootstrap debootstrap
  step "Installing Debian 12 into $DEBIAN_ROOT"
  mkdir -p "$TARGET_DIR/tools"
  rm -rf --one-file-system "$DEBIAN_ROOT.partial"
  debootstrap --variant=minbase --include=ca-certificates,curl,dbus,jq,man-db,nodejs,procps,systemd-sysv \
    bookworm "$DEBIAN_ROOT.partial" >/dev/null || fail "debootstrap could not install Debian."
  mv "$DEBIAN_ROOT.partial" "$DEBIAN_ROOT"
}
