name: Test and release

on:
  pull_request:
  push:
    branches: [main]
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version-file: tests/tools/go.mod
          cache-dependency-path: tests/tools/go.sum
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup toolchain install 1.95 --component clippy,rustfmt && rustup default 1.95
      - run: make lint
      - run: make test

  package:
    if: github.ref_type == 'tag'
    needs: test
    runs-on: ubuntu-24.04
    # The programs need a C library as new as the one that they were linked with, and the agent runs on older hosts.
    container: rust:1.95-bookworm
    steps:
      - uses: actions/checkout@v4
      - name: Check that the tag is the chart's version
        run: 'grep -Fx "appVersion: ${GITHUB_REF_NAME#v}" deploy/chart/Chart.yaml'
      - uses: actions/setup-go@v5
        with:
          go-version-file: deploy/image/go.mod
          cache-dependency-path: deploy/image/go.sum
      - uses: azure/setup-helm@v4
      - run: apt-get update && apt-get install --yes --no-install-recommends debian-archive-keyring mmdebstrap
      - run: make release
        env:
          # Such as registry.example.com/team/refit.
          IMAGE: ${{ vars.IMAGE_REPOSITORY }}
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist

  publish:
    needs: package
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: dist
          path: dist
      - uses: actions/setup-go@v5
        with:
          go-version: stable
          cache: false
      - name: Push the image
        env:
          IMAGE: ${{ vars.IMAGE_REPOSITORY }}
          REGISTRY_USER: ${{ secrets.REGISTRY_USER }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          go install github.com/google/go-containerregistry/cmd/crane@v0.22.1
          printf %s "$REGISTRY_PASSWORD" | crane auth login "${IMAGE%%/*}" --username "$REGISTRY_USER" --password-stdin
          crane push dist/refit-image.tar "$IMAGE:${GITHUB_REF_NAME#v}"
      - name: Publish the files
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --generate-notes dist/*
