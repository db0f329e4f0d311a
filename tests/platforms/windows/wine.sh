#!/usr/bin/env bash
# Runs a Windows program under Wine, with Windows's Python and Node on its path, and Redis on loan.
# Usage: wine.sh PROGRAM [ARGUMENTS...]
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
root=$(cd "$here/../../.." && pwd)
programs=$root/.tools/windows
work=$(mktemp -d)
# Outside the checkout, since it has a link to / that a linter would follow.
export WINEPREFIX="$work/wine" WINEDEBUG="${WINEDEBUG:--all}"
# Wine is not to download Mono and Gecko, add to the desktop's menus or wait in a debugger.
# numpy needs more of the C runtime than Wine's has, and Python comes with Microsoft's.
export WINEDLLOVERRIDES='mscoree,mshtml,winemenubuilder.exe,winedbg.exe=;ucrtbase=n,b'
export WINEPATH="Z:$programs;Z:$programs/Library/bin;Z:$root/build/windows" LC_ALL=C.UTF-8

"$root/tests/tools/provide.sh" wine x86_64-w64-mingw32-gcc redis-server micromamba
if [ ! -f "$programs/.made" ]; then
    micromamba create --yes --quiet --platform win-64 --prefix "$programs" --channel conda-forge python=3.12 nodejs=22
    "$root/.venv/bin/python" -m pip install --quiet --target "$programs/Lib/site-packages" --platform win_amd64 \
        --python-version 3.12 --only-binary :all: --requirement "$here/requirements.txt"
    cp "$here/sitecustomize.py" "$programs/Lib/site-packages"
    touch "$programs/.made"
fi

python3 "$here/lend_redis.py" "$work/lender" &
lender=$!
trap 'kill $lender; wineserver --wait; rm -rf "$work"' EXIT
wine wineboot --init 2>"$work/log" || { cat "$work/log" && exit 1; }
wine winecfg -v win10
library=$WINEPREFIX/drive_c/windows/system32/bcryptprimitives.dll
[ -f "$library" ] || x86_64-w64-mingw32-gcc -Wall -Wextra -Werror -shared -o "$library" "$here/bcryptprimitives.c"
until [ -f "$work/lender" ]; do kill -0 $lender && sleep 0.1; done

# Under Wine, Python takes a Unix file or terminal for an invalid handle, so its streams are pipes.
# A heap at a random address can take a place that Wine needs, and the process then fails to start.
: | NEARCAST_TEST_LENDER=$(cat "$work/lender") setarch --addr-no-randomize wine "$@" 2>&1 | cat
