#!/bin/sh
# Installs, upgrades, rolls back or removes sorter on a line's PC. See docs/installing.md.
set -eu

# The system's own Python: the service could not read one under a home folder.
python=/usr/bin/python3
if ! "$python" -I -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
    echo "error: sorter needs $python, of version 3.11 or later, as in Debian 12 or Ubuntu 24.04." \
        "This PC has $("$python" --version 2>/dev/null || echo 'none: apt install python3')" >&2
    exit 2
fi
start='import sys; sys.path.insert(0, sys.argv.pop(1)); from installer.main import main; main()'
exec "$python" -I -B -c "$start" "$(dirname "$(readlink -f "$0")")" "$@"
