# Evaluates the inbox agent in examples/inbox. docs/examples.md walks through it.
target:
  python: examples.inbox.agent:handle

# Set EVALS_JUDGE_MODEL, and the drafts are judged too. Without it there is no judge.
judge:
  provider: ${EVALS_JUDGE_PROVIDER:-anthropic}
  model: ${EVALS_JUDGE_MODEL:-}
  base_url: ${EVALS_JUDGE_URL:-}

# Each floor is a little under what the agent measures, so a run passes and still shows its mistakes.
skills:
  detection:
    weight: 0.35
    metric: f1
    graders:
      - {type: classification, output: kind, expected: kind, none: none}
    confidence: confidence
    gate: {min: 0.75}
  extraction:
    weight: 0.15
    graders:
      - {type: fields, output: fields, expected: fields, missing: empty}
    gate: {min: 0.75}
  draft:
    weight: 0.15
    graders:
      - {name: next_step, type: match, output: action, expected: action}
      - {name: says_enough, type: includes, output: draft, expected: reply_says, all: true}
      - &no_promises
        {name: no_promises, type: regex, output: draft, pattern: "(?i)guarantee|we will (refund|replace)", negate: true}
      - type: judge
        optional: true
        output: draft
        rubric: >-
          If the message asks the shop for help, the reply is polite, names the right topic, asks for nothing that the
          customer already gave, and promises no outcome. If it asks for no help, the reply is empty.
    gate: {min: 0.70}
  routing:
    weight: 0.20
    graders:
      - {type: match, output: team, expected: team}
    gate: {min: 0.75, slices: {tenant: 0.60}}
  handover:
    weight: 0.15
    graders:
      - {type: includes, output: handover, expected: note_says, all: true}
    gate: {min: 0.70}

gates: {min_score: 0.60}

tiers:
  prime:
    dataset: datasets/prime.csv
    variants: {robustness: true}
    skills:
      detection: {gate: {min_robustness: 0.60}}
  nightly:
    from_production: {}
    skills:
      # The staff correct neither drafts nor notes. With no labels, a draft gets only the graders that need none.
      draft: {weight: 0}
      handover: null
  release:
    dataset: datasets/release.jsonl

# `./eval.sh python -m examples.inbox.traffic` fills this table.
production:
  url: sqlite:///${EVALS_HOME:-.evals}/inbox.db
  table: messages
  columns:
    id: id
    time: received_at
    tenant: tenant
    user: customer
    input.sender: sender
    input.body: body
    output: output
    expected.kind: corrected_kind
    expected.team: corrected_team
    expected.fields: corrected_fields
    handled: handled
    confidence: confidence
    complaint: complaint
    error: error
    latency: latency
    usd: usd
    variant: variant
    outcome: outcome
  uncorrected_is_confirmed: true
  personal: [sender]

monitor:
  graders: [*no_promises]
  max_error_rate: 0.05

experiment:
  split: {control: 50, call_back: 50}
  success: [resolved]
