# Builds the wheel and the archive for each processor, tries them, and drafts a release.
# It has not been run on GitHub. Started by hand on a branch, it stops before the release.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        include:
          - { processor: x86_64, runner: ubuntu-24.04 }
          - { processor: aarch64, runner: ubuntu-24.04-arm }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 180
    # A program that is built here runs wherever glibc is 2.28 or later.
    container: quay.io/pypa/manylinux_2_28_${{ matrix.processor }}
    steps:
      - uses: actions/checkout@v4
      # OpenSSL is built from source and linked in, and its build needs all of Perl.
      - run: dnf install -y perl-core
      - uses: dtolnay/rust-toolchain@master
        with:
          toolchain: "1.95"
      - run: packaging/archive dist
      - run: CONCORD_BIN=target/release/concord pipx run packaging/build_wheel.py untagged
      - run: auditwheel repair --wheel-dir dist untagged/*.whl
      - uses: actions/upload-artifact@v4
        with:
          name: dist-${{ matrix.processor }}
          path: dist

  try:
    needs: build
    strategy:
      matrix:
        include:
          - { processor: x86_64, runner: ubuntu-24.04 }
          - { processor: aarch64, runner: ubuntu-24.04-arm }
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: dist-${{ matrix.processor }}
      - run: |
          python3 -m venv env
          env/bin/pip install --no-index ./*.whl
          env/bin/concord demo
      - run: |
          sha256sum --check ./*.sha256
          tar xf ./*.tar.gz --strip-components 1
          ./concord demo
      - name: The tag is the program's version
        if: github.ref_type == 'tag'
        run: test "$(env/bin/concord --version)" = "concord ${GITHUB_REF_NAME#v}"

  release:
    needs: try
    if: github.ref_type == 'tag'
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --notes "See CHANGELOG.md." dist/*
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
