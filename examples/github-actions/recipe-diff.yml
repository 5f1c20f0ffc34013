# Copy this file to .github/workflows/. It expects recipe-run among the dependencies in your package.json.
name: Recipe diff

on: pull_request

permissions:
  contents: read
  pull-requests: write

concurrency:
  group: recipe-diff-${{ github.ref }}
  cancel-in-progress: true

jobs:
  diff:
    runs-on: ubuntu-latest
    steps:
      # This checks out the pull request merged into its target, so the first parent, HEAD^, is the target.
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2
          submodules: recursive
          persist-credentials: false
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - run: npm ci

      # Fails if a recipe is newly broken, or if its checkpoints would no longer load.
      - name: Compare the recipes with the target branch
        run: npx --no -- recipe diff --base HEAD^ --format markdown --fail-on checkpoint > "$RUNNER_TEMP/diff.md"

      - name: Show the diff in the job's summary
        if: ${{ !cancelled() }}
        run: cat "$RUNNER_TEMP/diff.md" >> "$GITHUB_STEP_SUMMARY"

      # The token of a fork's pull request cannot comment.
      - name: Comment on the pull request
        if: ${{ !cancelled() && github.event.pull_request.head.repo.full_name == github.repository }}
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: |
          if [ -s "$RUNNER_TEMP/diff.md" ]; then
            gh pr comment "$NUMBER" --body-file "$RUNNER_TEMP/diff.md" --edit-last --create-if-none
          fi

      # Leave this out if you keep no golden plans.
      - name: Check the golden plans
        if: ${{ !cancelled() }}
        run: npx --no -- recipe snapshot --check
