name: Tests

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  tests:
    name: ${{ matrix.os }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        # macos-15 runs on arm64. Older systems lack a wheel of unopy, and Intel ones a wheel of jaxlib.
        os: [ubuntu-24.04, windows-2025, macos-15]
    env:
      # With CI set, a skipped test fails. The reference data is not in the repository, so some must skip.
      CI: ""
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: constraints.txt

      - name: Install without extras
        run: python -m pip install -c constraints.txt .
      - name: Run the demo
        run: kennfeld demo

      - name: Install the tools for testing
        run: python -m pip install -c constraints.txt -e ".[dev]"

      - name: Test what differs between systems
        if: runner.os != 'Linux'
        run: >-
          python -m pytest -n 2 tests/formats tests/core/test_extras.py tests/export/test_fmu.py
          tests/engines/external/test_fmu.py tests/engines/external/test_processes.py
          tests/workbench/test_media_types.py

      - uses: actions/setup-node@v4
        if: runner.os == 'Linux'
        with:
          node-version: 22
          cache: npm
          cache-dependency-path: src/kennfeld/workbench/web/package-lock.json
      - name: Check the workbench's front end
        if: runner.os == 'Linux'
        working-directory: src/kennfeld/workbench/web
        run: |
          npm ci
          scripts/check.sh

      # The other tests also use POSIX signals and shells, and the sanitizers of GCC.
      - name: Test everything
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update -qq
          sudo apt-get install -y -qq cppcheck
          python -m pytest -n 2
      - name: Check style, types and imports
        if: runner.os == 'Linux'
        run: |
          ruff check .
          ruff format --check .
          mypy
          lint-imports
      - name: Build the manual
        if: runner.os == 'Linux'
        run: zensical build --clean --strict
