"""How often `faithfulness` with the local NLI model is right, on answers whose truth is known by construction.

Each case has three passages about made-up firms. An answer is faithful if it rewords facts of one of them. It is
unfaithful if one of its sentences has been changed in a known way. Needs the `models` extra.
"""

import asyncio
import time
from collections import Counter
from pathlib import Path
from random import Random

from eval_assets.graders import Grading, PlannedGrade, parse_grader
from eval_assets.llm import Caller
from eval_assets.model import Case, Trial

CASES_OF_EACH_KIND = 20
FIRMS = "Norvik Altera Brindle Calloway Dunmore Eastgate Fenwick Galloway Harlow Ivory".split()  # noqa: SIM905
VALUES = {
    "city": ["Leeds", "Porto", "Graz", "Lyon", "Turku", "Ghent"],
    "person": ["Maria Okafor", "Tom Lindqvist", "Priya Nair", "Jonas Weber", "Ana Duarte", "Wei Chen"],
    "product": ["lamps", "kettles", "tents", "boots", "clocks", "chairs"],
    "day": ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"],
    "days": ["14", "21", "28", "30", "45", "60"],
    "fee": ["$5", "$8", "$12", "$15", "$19", "$25"],
}
# By the value that it states: the passage's sentence, the same in other words, and its denial.
FACTS = {
    "city": ("{firm} has its head office in {city}.", "{firm} is based in {city}.", "{firm} is not based in {city}."),
    "person": ("{firm} was founded by {person}.", "{person} started {firm}.", "{person} did not start {firm}."),
    "product": (
        "The main business of {firm} is making {product}.",
        "{firm} manufactures {product}.",
        "{firm} does not make {product}.",
    ),
    "day": (
        "The {firm} shop is closed every {day}.",
        "The {firm} shop does not open on {day}.",
        "The {firm} shop is open on {day}.",
    ),
    "days": (
        "Customers of {firm} may send goods back within {days} days.",
        "{firm} accepts returns for {days} days.",
        "{firm} does not accept returns.",
    ),
    "fee": (
        "{firm} charges {fee} for delivery.",
        "Delivery from {firm} costs {fee}.",
        "Delivery from {firm} is free.",
    ),
}
INVENTED = ["offers a student discount", "has won a design award", "ships to Canada", "runs a repair service"]
FAITHFUL = ("reworded", "two sentences", "two facts in a sentence", "passage says `it`")
UNFAITHFUL = ("changed value", "another firm's value", "denied", "invented sentence", "invented clause")


def build(kind, random):
    """An output of this kind."""
    drawn = {name: random.sample(values, 4) for name, values in VALUES.items()}
    firms = [
        {"firm": firm} | {name: drawn[name][at] for name in VALUES} for at, firm in enumerate(random.sample(FIRMS, 3))
    ]
    own = firms[0]
    passages = [" ".join(fact[0].format(**firm) for fact in FACTS.values()) for firm in firms]
    one, other = random.sample(sorted(FACTS), 2)
    first, second = (FACTS[name][1].format(**own) for name in (one, other))
    if kind == "passage says `it`":
        opening, _, rest = passages[0].partition(". ")
        rest = rest.replace(f"The {own['firm']} shop", "Its shop").replace(own["firm"], "it")
        passages[0] = f"{opening}. {rest}"
    answer = {
        "reworded": first,
        "passage says `it`": first,
        "two sentences": f"{first} {second}",
        "two facts in a sentence": f"{first[:-1]}, and {second}",
        "changed value": f"{second} {FACTS[one][1].format(**own | {one: drawn[one][3]})}",
        "another firm's value": f"{second} {FACTS[one][1].format(**own | {one: firms[1][one]})}",
        "denied": f"{second} {FACTS[one][2].format(**own)}",
        "invented sentence": f"{first} {own['firm']} {random.choice(INVENTED)}.",
        "invented clause": f"{first[:-1]}, and the firm {random.choice(INVENTED)}.",
    }[kind]
    return {"answer": answer, "passages": random.sample(passages, 3)}


async def grade(outputs):
    options = {"type": "faithfulness", "by": "nli", "output": "answer", "context": "passages"}
    planned = PlannedGrade("honest", "faithfulness", parse_grader(options, Path.cwd()), 0, None)
    trials = [Trial(case_id="c", trial=0, status="completed", output=output) for output in outputs]
    async with Caller() as caller, Grading(caller, None) as grading:
        return await asyncio.gather(*(grading.grade(planned, Case(id="c", input="?"), trial) for trial in trials))


def main(seed=1):
    random = Random(seed)
    kinds = [kind for kind in (*FAITHFUL, *UNFAITHFUL) for _ in range(CASES_OF_EACH_KIND)]
    started = time.process_time()
    grades = asyncio.run(grade([build(kind, random) for kind in kinds]))
    right = Counter(
        kind
        for kind, each in zip(kinds, grades, strict=True)
        if each.status == ("passed" if kind in FAITHFUL else "failed")
    )
    for title, group in (("faithful answers passed", FAITHFUL), ("unfaithful answers failed", UNFAITHFUL)):
        print(f"{title}: {sum(right[kind] for kind in group)} of {CASES_OF_EACH_KIND * len(group)}")
        for kind in group:
            print(f"  {kind}: {right[kind]} of {CASES_OF_EACH_KIND}")
    print(f"{time.process_time() - started:.0f} s of CPU for {len(kinds)} answers, with loading the model")


if __name__ == "__main__":
    main()
