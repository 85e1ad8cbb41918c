# Runs the release tier on each release candidate's tag. The job is green only if the tag's commit is then approved.
# A deploy job asks the same store with `./eval.sh approved "$COMMIT"`.
# The tag's code runs with the store's password, so let a ruleset say who may push such tags.
name: eval-release

on:
  push:
    tags: ["v**-rc**"]

permissions: {}

env:
  PROJECT_FOLDER: . # where eval.sh is, from the top of the repository
  PROJECT_CONFIG: evals.yaml # from that folder

jobs:
  release:
    runs-on: ubuntu-latest
    timeout-minutes: 180
    permissions:
      contents: read
    env:
      EVALS_DATABASE_URL: ${{ secrets.EVALS_DATABASE_URL }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Require a shared store
        if: env.EVALS_DATABASE_URL == ''
        run: |
          echo "::error::Set the secret EVALS_DATABASE_URL. A runner forgets its approvals and its failed attempts."
          exit 2
      # A commit that is approved, as after `eval-assets accept`, needs no paid run when the job is started again.
      - name: Evaluate the tag
        run: >-
          ./eval.sh approved --config "$PROJECT_CONFIG"
          || ./eval.sh run --config "$PROJECT_CONFIG" --tier release --out "$RUNNER_TEMP/reports"
        working-directory: ${{ env.PROJECT_FOLDER }}
        env:
          # Add what your target and your config need.
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
      - name: Ask whether it is approved
        run: ./eval.sh approved --config "$PROJECT_CONFIG"
        working-directory: ${{ env.PROJECT_FOLDER }}
      - if: always()
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: eval-reports
          path: ${{ runner.temp }}/reports/junit.xml # it never quotes a case from production
          if-no-files-found: ignore
          overwrite: true
