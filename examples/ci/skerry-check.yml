# Copy this to .github/workflows/, and put in your own commands. It needs no key.
name: Skerry check

on: pull_request

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    env:
      BASE: ${{ github.event.pull_request.base.sha }}
      # Set this repository variable to what pip should install Skerry from, such as a git URL with a commit.
      SKERRY: ${{ vars.SKERRY }}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # The base of the pull request must be there.
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install Skerry
        run: pip install "$SKERRY" # Install your project's dependencies here too. The check has no network.
      - name: Compare with the base
        shell: bash # This sets pipefail, so that the check's status decides.
        run: |
          skerry check . --against "$BASE" --benchmark "python bench.py" --test "python -m unittest" |
            tee "$RUNNER_TEMP/verdict.txt"
      - name: Show the verdict
        if: always()
        run: sed 's/^/    /' "$RUNNER_TEMP/verdict.txt" >> "$GITHUB_STEP_SUMMARY"
