target: {python: "agent:handle"}

# No host has this name. It is reached through HTTP_PROXY, which keeps the server's port out of the digests.
judge: {provider: openai, model: judge-model, base_url: "http://models.invalid/v1", min_labels: 3}

# The floor is low, so that only the regression gate sees one broken case.
skills:
  routing:
    graders: [{type: match, output: team, expected: team}]
    gate: {min: 0.5}

limits: {concurrency: 1, retries: 0}

tiers:
  prime: {dataset: cases.csv}
  filed: {dataset: cases.csv, baseline: baseline.json}
  release: {dataset: cases.csv, trials: 2}
  nightly: {from_production: {days: 2, size: 10}, label_queue: true}
  chat:
    dataset: cases.csv
    cache: true
    target:
      chat: {provider: openai, model: chat-model, base_url: "http://models.invalid/v1", json: true}
    skills:
      tone:
        graders: [{type: judge, output: reply, rubric: The reply is polite.}]
        gate: {min: 0.5}

production:
  files: traffic.jsonl
  columns:
    id: id
    time: time
    input: body
    output.team: team
    expected.team: final_team
    candidate.team: new_team
    variant: variant
    outcome: resolved
    transcript: steps

monitor:
  graders: [{type: regex, output: team, pattern: "^(ops|billing)$"}]
shadow: {fields: [team]}
experiment: {split: {control: 50, new: 50}, days: 1}
failure_patterns: {}
