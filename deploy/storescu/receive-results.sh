#!/bin/sh
# Stand in for the PACS: keep what arrives in a folder, until Ctrl-C.    receive-results.sh PORT FOLDER
# storescp listens on every interface and accepts any sender.
set -eu
. "$(dirname "$0")/dcmtk.sh"
[ $# -eq 2 ] || { echo "usage: $0 PORT FOLDER" >&2; exit 2; }
mkdir -p "$2"
exec storescp --verbose --aetitle PACS --accept-all --filename-extension .dcm --output-directory "$2" "$1"
