#!/bin/sh
# Send every DICOM file under a folder to the node, each as it is stored.    send.sh HOST PORT FOLDER
set -eu
. "$(dirname "$0")/dcmtk.sh"
[ $# -eq 3 ] && [ -e "$3" ] || { echo "usage: $0 HOST PORT FOLDER" >&2; exit 2; }

# storescu offers neither compressed syntaxes nor SEG by itself: offer exactly what the files hold.
profile=$(mktemp)
trap 'rm -f "$profile"' EXIT
dcmdump --quiet --no-uid-names --read-file-only --stop-before-elem 0008,0018 --scan-directories --recurse \
    --search MediaStorageSOPClassUID --search TransferSyntaxUID "$3" |
    awk -F '[][]' '
        $2 !~ /^[0-9.]+$/ { next }
        /^.0002,0002/ { class = $2 }
        /^.0002,0010/ && !seen[class, $2]++ {
            n++
            syntaxes = syntaxes "[S" n "]\nTransferSyntax1 = " $2 "\n"
            contexts = contexts "PresentationContext" n " = " class "\\S" n "\n"
        }
        END {
            print "[[TransferSyntaxes]]\n" syntaxes "[[PresentationContexts]]\n[Files]\n" contexts
            print "[[Profiles]]\n[Files]\nPresentationContexts = Files"
        }' >"$profile"

storescu --call "${CALLED_AE:-BREASTRISK}" --config-file "$profile" Files \
    --read-file-only --scan-directories --recurse --no-halt "$1" "$2" "$3"
