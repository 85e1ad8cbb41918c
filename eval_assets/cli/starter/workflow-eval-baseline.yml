# Renews the prime tier's baseline after each push to the default branch, so that pull requests meet today's results.
# A baseline in a shared store is written there. A baseline file gets a pull request, for which you must allow
# "GitHub Actions to create and approve pull requests" in the repository's settings.
name: eval-baseline

on:
  push:
    branches: ["main"]

permissions: {}

concurrency:
  group: ${{ github.workflow }}

env:
  PROJECT_FOLDER: . # where eval.sh is, from the top of the repository
  PROJECT_CONFIG: evals.yaml # from that folder

jobs:
  renew:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    permissions:
      contents: read
    outputs:
      file: ${{ steps.bot.outputs.file }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0
          persist-credentials: false
      - name: Tell git which branch is the default
        run: git remote set-head origin "$DEFAULT_BRANCH"
        env:
          DEFAULT_BRANCH: ${{ github.event.repository.default_branch }}
      - id: bot
        run: ./eval.sh bot renew --config "$PROJECT_CONFIG" --since "$BEFORE"
        working-directory: ${{ env.PROJECT_FOLDER }}
        env:
          BEFORE: ${{ github.event.before }}
          EVALS_DATABASE_URL: ${{ secrets.EVALS_DATABASE_URL }} # optional: a shared store that holds the baseline
          # Add what your target and your config need.
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
      - if: steps.bot.outputs.file
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: eval-baseline
          path: ${{ steps.bot.outputs.file }}
          include-hidden-files: true
          overwrite: true

  # The only job that can write. It runs none of the project's code.
  propose:
    needs: renew
    if: needs.renew.outputs.file
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: write
      pull-requests: write
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: eval-baseline
          path: ${{ runner.temp }}/baseline
      - run: |
          install -D -m 644 "$RUNNER_TEMP/baseline/$(basename "$FILE")" "$FILE"
          git add -- "$FILE"
          git -c user.name='github-actions[bot]' -c user.email='41898282+github-actions[bot]@users.noreply.github.com' \
            commit --message "Renew $FILE"
          gh auth setup-git
          git push --force origin "HEAD:refs/heads/$BRANCH"
          if [ -z "$(gh pr list --head "$BRANCH" --json number --jq '.[].number')" ]; then
            gh pr create --head "$BRANCH" --title "Renew $FILE" --body "Comment /run-eval to get the status."
          fi
        env:
          GH_TOKEN: ${{ github.token }}
          FILE: ${{ needs.renew.outputs.file }}
          BRANCH: eval-assets/${{ github.workflow }}
