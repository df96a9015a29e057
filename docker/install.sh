#!/bin/sh
# Install the checkout that holds this script into a new environment: install.sh FOLDER EXTRAS
set -eu
python3 -m venv "$1"
"$1/bin/pip" install --no-cache-dir "$(cd "$(dirname "$0")/.." && pwd)[$2]"
"$1/bin/gpucyto" --version
