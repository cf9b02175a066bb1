# Copy this to .github/workflows/ in a repository that holds shardstorm's source.
name: shardstorm nightly

on:
  schedule:
    - cron: "17 1 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  # One binary for all, since `merge` refuses parts from different builds.
  build:
    runs-on: ubuntu-latest
    outputs:
      first-seed: ${{ steps.seeds.outputs.first }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup update stable && cargo +stable build --release --locked
      - id: seeds
        run: echo "first=$(date -u +%Y%m%d)000000" >> "$GITHUB_OUTPUT"
      - uses: actions/upload-artifact@v4
        with:
          name: binary
          path: target/release/shardstorm

  part:
    needs: build
    runs-on: ubuntu-latest
    timeout-minutes: 150
    strategy:
      fail-fast: false
      matrix:
        part: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          name: binary
      # Exit 1 is left to the merge, which sees all the parts.
      - env:
          PART: ${{ matrix.part }}/${{ strategy.job-total }}
          FIRST_SEED: ${{ needs.build.outputs.first-seed }}
        run: |
          chmod +x shardstorm
          ./shardstorm nightly --budget 2h --part "$PART" --first-seed "$FIRST_SEED" --out part \
            || [ $? -eq 1 ]
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: part-${{ matrix.part }}
          path: part

  merge:
    needs: [build, part]
    if: ${{ !cancelled() && needs.build.result == 'success' }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: binary
      - uses: actions/download-artifact@v4
        with:
          pattern: part-*
          path: parts
      - uses: actions/cache/restore@v4
        with:
          path: baseline
          key: shardstorm-night-${{ github.run_id }}
          restore-keys: shardstorm-night-
      - run: |
          chmod +x shardstorm
          options=()
          if [ -f baseline/summary.json ]; then options=(--baseline baseline); fi
          mapfile -t parts < <(find parts -name summary.json -printf '%h\n')
          ./shardstorm merge "${parts[@]}" "${options[@]}" --out night
      - if: ${{ !cancelled() && hashFiles('night/summary.md') != '' }}
        run: |
          cat night/summary.md >> "$GITHUB_STEP_SUMMARY"
          mkdir -p baseline && cp night/summary.json baseline/
      - if: ${{ !cancelled() && hashFiles('night/summary.md') != '' }}
        uses: actions/cache/save@v4
        with:
          path: baseline
          key: shardstorm-night-${{ github.run_id }}
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: night
          path: night
