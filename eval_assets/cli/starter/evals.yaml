# yaml-language-server: $schema=evals.schema.json

# The system under test: a function, or else `chat`, `http`, `webhook` or `recorded`.
target:
  python: eval_target:handle

# What it should do well. `output` is a field of its answer, and `expected: team` is the column expected.team.
skills:
  routing:
    graders:
      - {type: match, output: team, expected: team}
    gate: {min: 0.9}
  reply:
    graders:
      - {type: includes, output: reply, expected: says}
      # - {type: judge, output: reply, rubric: The reply is polite and promises nothing.}
    gate: {min: 0.9}

# The model that judge graders ask. Its key comes from ANTHROPIC_API_KEY or OPENAI_API_KEY.
# judge: {provider: anthropic, model: claude-haiku-5-5}

# `prime` runs on every change. Add `release` or `nightly` beside it.
tiers:
  prime: {dataset: datasets/prime.csv}
