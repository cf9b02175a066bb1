# Copy this to .github/workflows/ in a repository that holds shardstorm's source.
name: shardstorm nightly

on:
  schedule:
    - cron: "17 1 * * *"
  workflow_dispatch:

# Two runs at once would each save a history that lacks the other's night.
concurrency: shardstorm-nightly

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
      - run: rustup update stable && cargo +stable build --profile dist --locked
      - id: seeds
        run: echo "first=$(date -u +%Y%m%d)000000" >> "$GITHUB_OUTPUT"
      - uses: actions/upload-artifact@v4
        with:
          name: binary
          path: target/dist/shardstorm
          # A re-run uploads the same names again, which is an error without this.
          overwrite: true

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
          overwrite: true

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
      # The history is a folder for each night, named by its first seed, with its summary.json.
      - uses: actions/cache/restore@v4
        with:
          path: history
          key: shardstorm-history-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: shardstorm-history-
      - env:
          FIRST_SEED: ${{ needs.build.outputs.first-seed }}
        run: |
          chmod +x shardstorm
          options=()
          # The last earlier night, so that a re-run is not compared with its own first attempt.
          for night in history/*; do
            if [[ -f $night/summary.json && $night < history/$FIRST_SEED ]]; then options=(--baseline "$night"); fi
          done
          mapfile -t parts < <(find parts -name summary.json -printf '%h\n')
          ./shardstorm merge "${parts[@]}" "${options[@]}" --out night
      - if: ${{ !cancelled() && hashFiles('night/summary.md') != '' }}
        env:
          FIRST_SEED: ${{ needs.build.outputs.first-seed }}
        run: |
          cat night/summary.md >> "$GITHUB_STEP_SUMMARY"
          mkdir -p "history/$FIRST_SEED" && cp night/summary.json "history/$FIRST_SEED/"
          ./shardstorm trend history/* --out trend
      - if: ${{ !cancelled() && hashFiles('night/summary.md') != '' }}
        uses: actions/cache/save@v4
        with:
          path: history
          key: shardstorm-history-${{ github.run_id }}-${{ github.run_attempt }}
      # Each attempt has its own. The history is here too, since GitHub drops a cache that lies unused for a week.
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: night-${{ github.run_attempt }}
          path: |
            night
            trend
            history
