# Runs the prime tier on every pull request, and answers `/run-eval [--tier T] [--dataset PATH]` in its comments.
# A pull request that changes no file of `relevant_files` in the config gets its status without a paid run.
# In branch protection, require the commit status `eval-assets/prime`. Do not require a job: a skipped job passes.
name: run-eval

# Both events take this file from the default branch, so a pull request's edit of it has no effect on its own run.
# A public repository needs an Actions policy that allows pull_request_target for this file.
on:
  pull_request_target:
    types: [opened, reopened, synchronize, edited]
  issue_comment:
    types: [created]

permissions: {}

env:
  PROJECT_FOLDER: . # where eval.sh is, from the top of the repository
  PROJECT_CONFIG: evals.yaml # from that folder

jobs:
  authorise:
    if: >-
      (github.event_name == 'pull_request_target' && (github.event.action != 'edited' || github.event.changes.base))
      || (github.event.issue.pull_request && startsWith(github.event.comment.body, '/run-eval'))
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      contents: read
      pull-requests: write
      statuses: write
    outputs:
      request: ${{ steps.bot.outputs.request }}
      context: ${{ steps.bot.outputs.context }}
      base: ${{ steps.bot.outputs.base }}
      start: ${{ steps.bot.outputs.start }}
      head: ${{ steps.bot.outputs.head }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - id: bot
        run: ./eval.sh bot authorise --shared "$RUNNER_TEMP/shared.json"
        working-directory: ${{ env.PROJECT_FOLDER }}
        env:
          GITHUB_TOKEN: ${{ github.token }}
          EVALS_ALLOW_FORKS: ${{ vars.EVALS_ALLOW_FORKS }}
          EVALS_DATABASE_URL: ${{ secrets.EVALS_DATABASE_URL }} # optional: a shared store that holds the baseline
      - if: steps.bot.outputs.request
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: eval-baseline
          path: ${{ runner.temp }}/shared.json
          overwrite: true

  # The only job that runs the pull request's code. Give it no write permission, no cache and no EVALS_DATABASE_URL.
  evaluate:
    needs: authorise
    if: needs.authorise.outputs.request
    runs-on: ubuntu-latest
    timeout-minutes: 60
    permissions:
      contents: read
    concurrency:
      group: run-eval ${{ github.event.number || github.event.issue.number }} ${{ needs.authorise.outputs.context }}
      cancel-in-progress: true
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          path: bot
          persist-credentials: false
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          path: base
          ref: ${{ needs.authorise.outputs.base }}
          persist-credentials: false
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          path: start
          ref: ${{ needs.authorise.outputs.start }}
          persist-credentials: false
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          path: head
          ref: ${{ needs.authorise.outputs.head }}
          persist-credentials: false
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: eval-baseline
          path: ${{ runner.temp }}
      - run: >-
          ./eval.sh bot evaluate --checkouts "$GITHUB_WORKSPACE" --folder "$PROJECT_FOLDER" --config "$PROJECT_CONFIG"
          --shared "$RUNNER_TEMP/shared.json" --out "$RUNNER_TEMP/reports"
        working-directory: bot/${{ env.PROJECT_FOLDER }}
        timeout-minutes: 55
        env:
          EVALS_REQUEST: ${{ needs.authorise.outputs.request }}
          # Add what your target and your config need. The pull request's code can read all of it.
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
      - if: always()
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: eval-reports
          path: ${{ runner.temp }}/reports
          overwrite: true

  report:
    needs: [authorise, evaluate]
    if: always() && needs.authorise.outputs.request
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: read
      pull-requests: write
      statuses: write
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        timeout-minutes: 5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        continue-on-error: true # a job that was cancelled may leave none
        timeout-minutes: 5
        with:
          name: eval-reports
          path: ${{ runner.temp }}/reports
      - id: bot
        run: ./eval.sh bot report --reports "$RUNNER_TEMP/reports" --job-result "$JOB_RESULT"
        working-directory: ${{ env.PROJECT_FOLDER }}
        timeout-minutes: 15
        env:
          GITHUB_TOKEN: ${{ github.token }}
          EVALS_REQUEST: ${{ needs.authorise.outputs.request }}
          JOB_RESULT: ${{ needs.evaluate.result }}
      - name: Clear the pending status if the bot itself could not run
        if: always() && steps.bot.outcome != 'success'
        run: >-
          curl --silent --show-error --fail --retry 3 --max-time 30 --output /dev/null
          --header "Authorization: Bearer $GITHUB_TOKEN" --json "$STATUS"
          "$GITHUB_API_URL/repos/$GITHUB_REPOSITORY/statuses/$HEAD_SHA"
        env:
          GITHUB_TOKEN: ${{ github.token }}
          HEAD_SHA: ${{ needs.authorise.outputs.head }}
          STATUS: >-
            {"state": "error", "context": ${{ toJSON(needs.authorise.outputs.context) }},
            "description": "The report job failed. Comment /run-eval to try again."}
