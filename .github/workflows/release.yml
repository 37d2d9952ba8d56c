# For a tag such as v0.1.0, builds what a release consists of and attaches it to a draft.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  static:
    name: wheels and archives
    runs-on: ubuntu-24.04
    container: debian:12
    steps:
      # Without git the checkout has no history, and the binary could not name its commit.
      - run: apt-get update && apt-get install --yes --no-install-recommends git ca-certificates
      - uses: actions/checkout@v4
      - run: git config --global safe.directory "$PWD"
      - name: Check that the tag is the Makefile's version
        run: |
          grep -Fx "VERSION := ${GITHUB_REF_NAME#v}" Makefile
      - run: scripts/setup release
      - run: make -j"$(nproc)" dist wheel
      - uses: actions/upload-artifact@v4
        with:
          name: static
          path: |
            build/dist/*.tar.gz
            build/dist/*.whl

  deb:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    container: debian:12
    steps:
      - run: apt-get update && apt-get install --yes --no-install-recommends git ca-certificates
      - uses: actions/checkout@v4
      - run: git config --global safe.directory "$PWD"
      - run: scripts/setup release
      - run: make deb
      - uses: actions/upload-artifact@v4
        with:
          name: deb-${{ matrix.runner }}
          path: build/dist/pybpf_*.deb

  image:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - name: Build the image, and save it for `docker load`
        run: |
          version=${GITHUB_REF_NAME#v}
          docker build -f packaging/container/Dockerfile -t "pybpf:$version" .
          docker run --rm "pybpf:$version" --version
          docker save "pybpf:$version" | gzip >"pybpf-$version-image-$(uname -m).tar.gz"
      - uses: actions/upload-artifact@v4
        with:
          name: image-${{ matrix.runner }}
          path: pybpf-*-image-*.tar.gz

  draft:
    needs: [static, deb, image]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: sha256sum pybpf* >SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes pybpf* SHA256SUMS
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
