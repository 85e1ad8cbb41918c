# A real chat model does the triage, in place of the rules in agent.py.
#   ANTHROPIC_API_KEY=... ./eval.sh --config examples/inbox/chat.yaml
#   INBOX_PROVIDER=openai INBOX_MODEL=qwen3 INBOX_MODEL_URL=http://localhost:11434/v1 ./eval.sh --config ...
target:
  chat:
    provider: ${INBOX_PROVIDER:-anthropic}
    model: ${INBOX_MODEL:-claude-haiku-5-5}
    base_url: ${INBOX_MODEL_URL:-}
    stream: true
    system_file: triage.txt
    prompt: "From: {{ input.sender }}\n\n{{ input.body }}"
    schema:
      type: object
      properties:
        kind: {type: string, enum: [refund, delivery, billing, account, fault, none]}
        team:
          type: string
          enum: [returns, dispatch, accounts, helpdesk, logistics, finance, security, repairs, care, fleet, workshop,
                 archive]
      required: [kind, team]
      additionalProperties: false

# These are the floors of the rules in agent.py, so a pass means that the model could take their place.
skills:
  detection:
    metric: f1
    graders: [{type: classification, output: kind, expected: kind, none: none}]
    gate: {min: 0.75}
  routing:
    graders: [{type: match, output: team, expected: team}]
    gate: {min: 0.75}

gates: {max_p95_first_token: 10}

limits: {concurrency: 4}

tiers:
  prime: {dataset: ../../datasets/prime.csv}
