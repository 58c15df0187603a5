#!/bin/sh
# Does the node answer?    echo.sh [HOST [PORT]]
set -eu
. "$(dirname "$0")/dcmtk.sh"
exec echoscu --verbose --call "${CALLED_AE:-BREASTRISK}" "${1:-127.0.0.1}" "${2:-11112}"
