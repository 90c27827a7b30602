# Builds every CUDA target on an opforge server, one job a target.
# Set the variable OPFORGE_SERVER and the secret OPFORGE_TOKEN (scopes: read, build). The runners must reach the server.
name: wheels

on:
  workflow_dispatch:
    inputs:
      package:
        description: A release to build in place of detops, such as mmcv-full==1.7.2
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  OPFORGE_SERVER: ${{ vars.OPFORGE_SERVER }}
  OPFORGE_TOKEN: ${{ secrets.OPFORGE_TOKEN }}

jobs:
  targets:
    runs-on: ubuntu-latest
    outputs:
      matrix: ${{ steps.ask.outputs.matrix }}
    steps:
      - id: ask
        run: |
          matrix=$(curl -sS --fail-with-body -H "Authorization: Bearer $OPFORGE_TOKEN" \
            --get --data-urlencode "package=$PACKAGE" "$OPFORGE_SERVER/v1/matrix?targets=all-cuda")
          echo "matrix=$matrix" >> "$GITHUB_OUTPUT"
        env:
          PACKAGE: ${{ inputs.package }}

  wheel:
    needs: targets
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.targets.outputs.matrix) }}
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - run: pip install .  # in another repository, give opforge's git URL
      - run: opforge build "$PACKAGE" --target "$TARGET" --junit junit.xml  # with cards at hand, add --require verified
        env:
          PACKAGE: ${{ matrix.package || 'detops' }}
          TARGET: ${{ matrix.target }}
      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: ${{ matrix.target }}
          path: |
            dist/*.whl
            junit.xml
