# Sourced by the other scripts. pynetdicom installs programs of the same names: put DCMTK's first.
dcmdump=$(command -v dcmdump) || { echo "DCMTK is not installed (Debian: apt install dcmtk)." >&2; exit 2; }
PATH=$(dirname "$dcmdump"):$PATH
# Without this, DCMTK waits about 40 ms after each object.
export TCP_NODELAY=1
