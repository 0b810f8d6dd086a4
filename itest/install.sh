#!/usr/bin/env bash
# Installs what the tests and linters need into $ITEST_CACHE: install.sh PART...
# A part is installed again only when the files that define it have changed.
set -euo pipefail

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
cache=${ITEST_CACHE:?name the folder to install into, or use make}
golangci_version=2.12.2
seaweedfs_version=4.18
azurite_version=3.37.0
# The release that the upgrade test starts from.
previous_commit=02c8345496f56524085684738dc76e192cf1b7dd

fail() {
  echo "install.sh: $*" >&2
  exit 1
}

has() { command -v "$1" >/dev/null; }

# need WHAT DEBIAN_PACKAGE BREW_FORMULA CHECK...: makes CHECK pass, or says what to install.
need() {
  local what=$1 debian=$2 formula=$3
  shift 3
  "$@" >/dev/null 2>&1 && return
  if has apt-get && [[ $(id -u) == 0 ]]; then
    { apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$debian"; } || true
  elif has brew; then
    brew install "$formula" || true
  fi
  "$@" >/dev/null 2>&1 ||
    fail "$what is not on PATH. Install it (apt-get install $debian, or brew install $formula) and try again."
}

has_jdk() { [[ $(javac -version 2>&1) =~ javac\ ([0-9]+) ]] && ((BASH_REMATCH[1] >= 17)); }
has_python() { python3 -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))'; }

# server NAME: the jars that servers/NAME/pom.xml lists, and its Java sources compiled.
server() {
  need "A JDK, 17 or later," default-jdk-headless openjdk has_jdk
  need Maven maven maven has mvn
  MAVEN_OPTS="-XX:TieredStopAtLevel=1 -XX:+UseSerialGC ${MAVEN_OPTS:-}" mvn --batch-mode --quiet --file "$here/servers/$1/pom.xml" -Dstyle.color=never \
    dependency:copy-dependencies -DincludeScope=runtime -DoutputDirectory="$cache/$1/lib"
  if compgen -G "$here/servers/$1/*.java" >/dev/null; then
    javac -proc:none -cp "$cache/$1/lib/*" -d "$cache/$1/classes" "$here/servers/$1"/*.java
  fi
}

# venv NAME REQUIREMENTS
venv() {
  need "Python, 3.11 or later with venv," python3-venv python has_python
  python3 -m venv "$cache/$1"
  "$cache/$1/bin/pip" install --quiet --no-compile --requirement "$2"
}

golangci() {
  mkdir -p "$cache/golangci-lint/bin"
  if has golangci-lint && [[ $(golangci-lint version 2>&1) =~ version\ v?2\. ]]; then
    ln -s "$(command -v golangci-lint)" "$cache/golangci-lint/bin/"
  elif has micromamba &&
    micromamba create --yes --quiet --prefix "$cache/golangci-lint/env" --channel conda-forge "golangci-lint=$golangci_version"; then
    ln -s ../env/bin/golangci-lint "$cache/golangci-lint/bin/"
  else
    GOBIN=$cache/golangci-lint/bin go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$golangci_version"
  fi
}

find_chromium() {
  local name
  for name in chromium-headless-shell chromium chromium-browser google-chrome "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome"; do
    command -v "$name" && return
  done
  return 1
}

link_chromium() {
  need Chromium chromium-headless-shell google-chrome find_chromium
  mkdir -p "$cache/chromium"
  ln -s "$(find_chromium)" "$cache/chromium/chromium"
}

# Debian's package is unpacked, since installing it would start a Prometheus server.
link_promtool() {
  mkdir -p "$cache/promtool"
  if ! has promtool && has apt-get; then
    [[ $(id -u) != 0 ]] || apt-cache show prometheus >/dev/null 2>&1 || apt-get update -qq
    (cd "$cache/promtool" && { apt-get download -qq promtool || apt-get download -qq prometheus; } 2>/dev/null) ||
      fail "promtool is not on PATH, and apt cannot download it. Run apt-get update, or install it, and try again."
    dpkg-deb --fsys-tarfile "$cache"/promtool/*.deb | tar -x -C "$cache/promtool" --strip-components 3 ./usr/bin/promtool
    rm "$cache"/promtool/*.deb
  else
    need promtool prometheus prometheus has promtool
    ln -s "$(command -v promtool)" "$cache/promtool/"
  fi
}

seaweedfs() {
  mkdir -p "$cache/seaweedfs/bin"
  if has weed; then
    ln -s "$(command -v weed)" "$cache/seaweedfs/bin/"
  elif has micromamba; then
    micromamba create --yes --quiet --prefix "$cache/seaweedfs/env" --channel conda-forge "seaweedfs=$seaweedfs_version"
    ln -s ../env/bin/weed "$cache/seaweedfs/bin/"
  else
    fail "SeaweedFS is not on PATH. Install it (brew install seaweedfs), or install micromamba, and try again."
  fi
}

azurite() {
  need "Node.js with npm" npm node has npm
  npm install --silent --ignore-scripts --no-audit --no-fund --prefix "$cache/azurite" "azurite@$azurite_version"
}

# Debian keeps PostgreSQL's server programs off PATH.
find_initdb() { command -v initdb || compgen -G '/usr/lib/postgresql/*/bin/initdb'; }

postgres() {
  need "PostgreSQL's server" postgresql postgresql find_initdb
  mkdir -p "$cache/postgres"
  ln -s "$(dirname "$(find_initdb | tail -n 1)")" "$cache/postgres/bin"
}

# The flags are those of the current build, so that the dependencies compile once.
previous() {
  git -C "$here" cat-file -e "$previous_commit^{commit}" ||
    fail "the upgrade test builds commit $previous_commit, which this clone lacks. Run git fetch --unshallow, and try again."
  mkdir -p "$cache/previous/source"
  git -C "$here/.." archive "$previous_commit" | tar -x -C "$cache/previous/source"
  CGO_ENABLED=0 go build -C "$cache/previous/source" -buildvcs=false -o ../icefence ./cmd/icefence
  rm -rf "$cache/previous/source"
}

# once NAME DEFINITION COMMAND...: runs COMMAND unless NAME is already installed from the same DEFINITION.
once() {
  local name=$1 definition=$2
  shift 2
  [[ -f $cache/$name/installed && $(<"$cache/$name/installed") == "$definition" ]] && return
  echo "installing $name into $cache/$name"
  rm -rf "${cache:?}/$name"
  "$@"
  echo "$definition" >"$cache/$name/installed"
}

sum() { cat "$@" | cksum; }

mkdir -p "$cache"
cache=$(cd "$cache" && pwd)
for part in "$@"; do
  case $part in
  curl) need curl curl curl has curl ;;
  kafka | kafka3 | catalog | spark | flink | connect | connect-sink | connect-transforms | debezium) once "$part" "$(sum "$here/servers/$part"/*)" server "$part" ;;
  python) once python "$(sum "$here/python/requirements.txt")" venv python "$here/python/requirements.txt" ;;
  producers) once producers "$(sum "$here/python/requirements-producers.txt")" venv producers "$here/python/requirements-producers.txt" ;;
  readers) once readers "$(sum "$here/python/requirements-readers.txt")" venv readers "$here/python/requirements-readers.txt" ;;
  duckdb) once duckdb "$(sum "$here/python/requirements-duckdb.txt")" venv duckdb "$here/python/requirements-duckdb.txt" ;;
  python-lint) once python-lint "$(sum "$here/python/requirements-lint.txt")" venv python-lint "$here/python/requirements-lint.txt" ;;
  clouds) once clouds "$(sum "$here/python/requirements-clouds.txt")" venv clouds "$here/python/requirements-clouds.txt" ;;
  seaweedfs) once seaweedfs "$seaweedfs_version" seaweedfs ;;
  azurite) once azurite "$azurite_version" azurite ;;
  previous) once previous "$previous_commit" previous ;;
  postgres) once postgres any postgres ;;
  golangci-lint) once golangci-lint "$golangci_version" golangci ;;
  chromium | promtool) once "$part" any "link_$part" ;;
  iproute) need "The ip command" iproute2 iproute2 has ip ;;
  *) fail "unknown part '$part': choose from kafka, kafka3, catalog, spark, flink, connect, connect-sink, connect-transforms, debezium, python, producers, readers, duckdb, clouds, seaweedfs, azurite, postgres, previous, chromium, promtool, python-lint, golangci-lint, curl and iproute" ;;
  esac
done
