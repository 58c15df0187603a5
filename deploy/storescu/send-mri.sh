#!/bin/sh
# Send a breast MRI to the node; with no folder, a phantom.    send-mri.sh [HOST [PORT [FOLDER]]]
set -eu
folder=${3:-}
if [ -z "$folder" ]; then
    folder=$(mktemp -d)
    trap 'rm -rf "$folder"' EXIT
    breastrisk phantoms mri --out "$folder"
fi
"$(dirname "$0")/send.sh" "${1:-127.0.0.1}" "${2:-11112}" "$folder"
