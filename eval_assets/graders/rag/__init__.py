"""Reads a RAG system's answer and passages, for the graders `faithfulness` and `citations`.

An answer goes through these steps, in this order. `builtin/grounding.py` calls them.

1. `passages` reads what was retrieved.
2. The answer is rewritten until every citation is a marker, such as `[1]` or `【Returns】`. `unmarked_names` marks
   `(Returns Policy)`, `markers` rewrites superscripts and HTML links, and `source_lists` resolves footnotes.
3. `citations` reads the names in each marker. `passage_names`, `joined_names`, `pages` and `addresses` say which
   passage they name. A citation whose parts disagree becomes a text that names no passage, and so fails.
4. `claims` splits the answer into claims, with the help of `layouts`, `sentences`, `link_words` and `phrases`. `asides`
   then collects every word that is in no claim, so that nothing in the answer goes unchecked.
5. Each claim is checked by the judge, by shared words (`citation_fit`) or by a local model (`entailment`, with
   `quantities` and `yes_or_no`).
6. `findings` adds up the rulings to one score.
"""
