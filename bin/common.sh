# shellcheck shell=bash
# What the scripts in this folder share. They keep to bash 3.2, which macOS ships.

# Many short processes start, and with this each would compile every library anew.
unset PYTHONDONTWRITEBYTECODE

say() { echo "$*" >&2; }

fail() {
    say "${0##*/}: $*"
    exit 1
}

has() { command -v "$1" >/dev/null; }

# Whether a program is a nats-server that Remit works with: 2.10 or newer, as in broker/connection/server_fitness.py.
supported_server() { [[ $("$1" --version 2>/dev/null) =~ v(2\.[1-9][0-9]|[3-9]\.[0-9]+)\. ]]; }

# unpack_deb PACKAGE FOLDER [APT OPTION]...
# Downloads a signed package and unpacks it into FOLDER/files. apt keeps its state in FOLDER, so no root is needed.
unpack_deb() (
    package=$1 folder=$2
    shift 2
    mkdir -p "$folder/lists/partial" && cd "$folder" || exit
    set -- "$@" --quiet=2 -o "Dir::State::Lists=$folder/lists" -o "Dir::Cache=$folder" \
        -o "APT::Sandbox::User=$(id -un)" -o Acquire::Languages=none -o Acquire::Retries=2
    # One broken source fails the update, though the package may well come from another.
    apt-get "$@" update >&2 || true
    apt-get "$@" download "$package" >&2 && dpkg-deb --extract "$package"_*.deb files
)
