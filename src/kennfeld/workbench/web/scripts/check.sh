#!/usr/bin/env bash
# The front end's static checks and unit tests, and that the committed bundle is built from these sources.
# It needs `npm ci`. The variable PYTHON names an interpreter that has kennfeld installed.
set -euo pipefail
cd "$(dirname "$0")/.."

npm run types
npm run check
npm run lint
npm run test

built=$(mktemp -d)
trap 'rm -rf "$built"' EXIT
npm run build -- --outDir "$built"
if ! diff --recursive --brief "$built" ../static; then
  echo "The bundle is out of date. Run 'npm run build' in $PWD, and commit ../static." >&2
  exit 1
fi
