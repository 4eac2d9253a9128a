# Publishes the archive, the Debian package, their checksums and the image for a tag such as v1.2.3.
name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]

# The job that runs the crates' build scripts can publish nothing.
permissions: {}

defaults:
  run:
    shell: bash

jobs:
  build:
    runs-on: ubuntu-24.04
    # This fixes the compilers and the oldest C library that the binary runs on. Keep it in step with
    # the Dockerfile.
    container: rust:1.95.0-bookworm
    timeout-minutes: 60
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Trust the checkout, which another user owns
        run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - name: Check that the tag is the version in Cargo.toml
        run: grep --fixed-strings --line-regexp "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - run: scripts/release
      - uses: actions/upload-artifact@v6
        with:
          name: dist
          path: target/dist
          if-no-files-found: error

  image:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: read
      packages: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v7
        with:
          name: dist
          path: target/dist
      - name: Build the image from the archive, in place of the Dockerfile's first stage
        run: |
          mkdir -p "$RUNNER_TEMP/build/out"
          tar -xzf target/dist/*.tar.gz --strip-components=1 -C "$RUNNER_TEMP/build/out"
          docker buildx build --load --tag tollpost --build-context "build=$RUNNER_TEMP/build" \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" .
          docker run --rm tollpost config check
      - name: Push it
        env:
          TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          image=ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}
          docker tag tollpost "$image"
          docker push "$image"

  release:
    needs: [build, image]
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          name: dist
      - run: sha256sum --check SHA256SUMS
      - name: Publish the files
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          gh release create "$GITHUB_REF_NAME" ./*.deb ./*.tar.gz SHA256SUMS --verify-tag \
            --notes "See [the changelog]($GITHUB_SERVER_URL/$GH_REPO/blob/$GITHUB_REF_NAME/CHANGELOG.md)."
