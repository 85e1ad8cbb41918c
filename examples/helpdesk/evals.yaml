# HELPDESK is careful (which passes), misranking, inventing or overconfident.
#   EVALS_EXTRAS=models HELPDESK=inventing ./eval.sh --config examples/helpdesk/evals.yaml
target:
  python: assistants:${HELPDESK:-careful}

skills:
  # Did the search rank the right articles first?
  search:
    metric: mean
    graders: [{type: retrieval, output: passages, expected: articles, measure: ndcg, k: 3}]
    gate: {min: 0.85}
  # Does the answer hold the fact that was asked for? Its overlap with a reference answer only informs.
  answer:
    graders:
      - {type: includes, output: answer, expected: fact}
      - {type: token_f1, output: answer, expected: answer}
    gate: {min: 0.85}
  # Do the articles say all that the answer says? `expected` keeps this to the questions that have an answer.
  honest:
    graders: [{type: faithfulness, by: nli, output: answer, context: passages, expected: answer}]
    gate: {min: 0.85}
  # Does it cite the article that the answer comes from?
  sources:
    graders: [{type: citations, output: answer, context: passages, expected: answer}]
    gate: {min: 0.85}
  # Does it decline the questions that the articles do not answer, and only those?
  abstains:
    graders: [{type: guardrail, output: answer, expected: action, pattern: "I don't know"}]
    gate: {max_miss_rate: 0.2, max_over_block_rate: 0.1}

tiers:
  prime: {dataset: cases.jsonl}
  # For a machine without the `models` extra. It cannot catch an invented fact.
  quick: {dataset: cases.jsonl, skills: {honest: null}}
