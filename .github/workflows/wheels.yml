# Builds the sdist and the wheels, tests each wheel on its own system, and publishes them for a tag such as v1.2.3.
name: wheels

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-latest
    container: debian:12
    strategy:
      matrix:
        target: [sdist, wheel-x86_64, wheel-aarch64, wheel-windows, wheel-macos]
    steps:
      - run: apt-get update && apt-get install --yes --no-install-recommends bzip2 ca-certificates git make
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: make ${{ matrix.target }}
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist/*

  test:
    needs: build
    runs-on: ${{ matrix.system }}
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-latest, ubuntu-24.04-arm, windows-latest, macos-latest]
        python: ["3.10", "3.13"]
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/download-artifact@v4
        with:
          pattern: wheel-*
          merge-multiple: true
          path: dist
      - name: Install this system's wheel
        run: |
          python -m pip install numpy tqdm
          python -m pip install --no-index --find-links dist lowtide
          python tests/wheels/run_readme.py --torch none
      - name: Run the README's examples and the package's tests
        if: matrix.python != '3.10' # which is too old for the tests' own requirements
        run: |
          python -m pip install --requirement tests/requirements.txt
          python tests/wheels/run_readme.py --torch only
          python tests/wheels/run_tests.py

  publish:
    if: startsWith(github.ref, 'refs/tags/v')
    needs: test
    runs-on: ubuntu-latest
    environment: pypi
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
          path: dist
      - uses: pypa/gh-action-pypi-publish@release/v1
