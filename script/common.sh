# Functions that the other scripts source. Needs bash.

repository=$(dirname "$(dirname "$(realpath "${BASH_SOURCE[0]}")")")
python_version=$(<"$repository/.python-version")

# Installs the named Debian packages that are missing. Does nothing on a system without APT.
install_debian_packages() {
    command -v apt-get >/dev/null || return 0
    local package missing=()
    for package in "$@"; do
        [ "$(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    echo "Installing ${missing[*]}" >&2
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
    [ "$(id -u)" = 0 ] || apt=(sudo "${apt[@]}")
    "${apt[@]}" update >&2 || true # One broken package source need not stop the installation.
    "${apt[@]}" install --no-install-recommends "${missing[@]}" >/dev/null
}

# Sets $uv to the uv on the PATH, or else installs the pinned version: find_or_install_uv DIRECTORY
find_or_install_uv() {
    export UV_SYSTEM_CERTS=1 # A hospital's proxy has its CA only in the system's store.
    uv=$(command -v uv) && return
    uv=$1/bin/uv
    local requirement
    requirement=$(grep '^uv==' "$repository/constraints.txt")
    [[ -x $uv && $("$uv" --version) == "uv ${requirement#uv==}"* ]] && return
    install_debian_packages python3 python3-venv &&
        python3 -m venv --clear "$1" &&
        "$1/bin/pip" install --quiet --disable-pip-version-check --no-cache-dir "$requirement" >&2
}

# Installs the pinned versions: install_python_packages ENVIRONMENT UV_PIP_INSTALL_ARGUMENT...
# uv splits the paths of constraints at spaces, so they are relative to the repository.
install_python_packages() {
    "$uv" pip install --quiet --directory "$repository" --python "$1" \
        --constraints constraints.txt --build-constraints constraints.txt "${@:2}"
}
