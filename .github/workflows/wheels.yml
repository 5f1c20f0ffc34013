# Builds a wheel for each platform, tries it, and keeps it as an artifact. This workflow has not run yet.
name: Wheels

on:
  workflow_dispatch:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  wheel:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      # This is Node's own release, and the one that goes into the wheel.
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"

      - name: Build the wheel
        run: npm run wheel -- "$RUNNER_TEMP/wheels"

      - name: Install it, and use it without the runner's Node
        working-directory: ${{ runner.temp }}
        run: |
          python -m venv venv
          venv/bin/pip install --no-index wheels/*.whl
          venv/bin/python -c "import recipe_worker"
          export PATH="$PWD/venv/bin:/usr/bin:/bin"
          recipe init project
          cd project
          recipe check
          recipe run hello

      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.os }}
          path: ${{ runner.temp }}/wheels/*.whl
          if-no-files-found: error
