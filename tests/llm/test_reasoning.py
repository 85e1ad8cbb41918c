import gzip
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from eval_assets.llm import parse_messages
from eval_assets.llm.apis import APIS
from eval_assets.llm.reasoning import split_reasoning, without_reasoning


@pytest.mark.parametrize(
    "text",
    [
        "<think>Paris?</think>Lyon",
        "\n<THINK>\nParis?\n</THINK>\n\nLyon\n",
        "Paris?\n</think>\n\nLyon",
        "Paris? </think> Lyon",
        "<think></think><think>Paris?</think>Lyon",
        "<think>Paris?</think></think>Lyon",
        "Lyon <think> Paris? </think>",
        "Lyon\n<think>\nParis?",
        "Lyon <think>Paris?",
        "<thinking>Paris?</thinking>Lyon",
        "<thought>Paris?</thought>Lyon",
        "<reasoning>Paris?</reasoning>Lyon",
        "Lyon\n<reasoning>Paris?</reasoning>",
        "Lyon <scratchpad>Paris? <b>No</b></scratchpad>",
        "<seed:think>Paris?</seed:think>Lyon",
        "[THINK]Paris?[/THINK]Lyon",
        "◁think▷Paris?◁/think▷Lyon",
        "<|START_THINKING|>Paris?<|END_THINKING|><|START_RESPONSE|>Lyon<|END_RESPONSE|>",
        "<|begin_of_thought|>Paris?<|end_of_thought|><|begin_of_solution|>Lyon<|end_of_solution|>",
        "<|channel|>analysis<|message|>Paris?<|end|><|start|>assistant<|channel|>final<|message|>Lyon<|return|>",
        "<|channel>thought\nParis?<channel|>Lyon",
    ],
)
def test_each_way_of_marking_reasoning(text):
    reasoning, answer = split_reasoning(text)
    assert (reasoning.startswith("Paris?"), answer) == (True, "Lyon")


def test_a_block_that_never_closes_leaves_no_answer():
    assert split_reasoning("<think>It is Paris") == ("It is Paris", "")


def test_reasoning_between_two_parts_of_an_answer():
    assert split_reasoning("Sure.\n<reasoning>Paris?</reasoning>Lyon") == ("Paris?", "Sure.\nLyon")
    assert split_reasoning("<b>Sure</b><reasoning>Paris?</reasoning><b>Lyon</b>")[0] == "Paris?"


def test_code_in_reasoning_does_not_hide_its_end():
    assert split_reasoning("Try ```x``` first.</think>```y```")[1] == "```y```"


@pytest.mark.parametrize(
    "text",
    [
        " I think so. ",
        "Models write `<think>` and `</think>` around it.",
        "Qwen opens with the <think> tag.",
        "Like this:\n```\n<think>hm</think>\n```",
        '{"reasoning": "It wrote </think> twice.", "verdict": "incorrect"}',
        "<ticket><reasoning>late</reasoning></ticket>",
    ],
)
def test_an_answer_that_only_mentions_a_tag_stays_whole(text):
    assert split_reasoning(text) == ("", text)


@given(st.text('ab \n`"{<>/'), st.text("cd \n<>/"))
def test_whatever_was_thought_the_answer_is_what_follows(thought, answer):
    assert split_reasoning(f"<think>{thought}</think>{answer}") == (thought.strip(), answer.strip())


@pytest.mark.parametrize(
    ("output", "answer"),
    [
        ({"a": ["<think>Paris</think>Lyon", 1]}, {"a": ["Lyon", 1]}),
        ('{"a": "<think>Paris</think>Lyon"}', '{"a": "Lyon"}'),
        ({"content": "Lyon", "reasoning_content": "Paris"}, {"content": "Lyon"}),
        ({"role": "assistant", "content": "Lyon", "thinking": "Paris"}, {"role": "assistant", "content": "Lyon"}),
        ([{"type": "thinking", "thinking": "Paris"}, {"text": "Lyon"}], [{}, {"text": "Lyon"}]),
        ({"reasoning": "a field of the user's own"}, {"reasoning": "a field of the user's own"}),
    ],
)
def test_reasoning_inside_an_output(output, answer):
    assert without_reasoning(output) == answer


def test_a_transcript_keeps_reasoning_only_on_request():
    raw = [{"type": "reasoning", "summary": [{"text": "Paris?"}]}, {"role": "assistant", "content": "Lyon"}]
    assert [each.reasoning for each in parse_messages(raw, keep_reasoning=True)] == ["Paris?"]
    assert [each.reasoning for each in parse_messages(raw)] == [""]


def test_replies_that_providers_really_sent(public_data):
    providers, apart, inline = {"chat": APIS["chat"], "messages": APIS["messages"]}, 0, 0
    with gzip.open(public_data / "provider_replies/replies.jsonl.gz") as lines:
        for row in map(json.loads, lines):
            if row["api"] in providers and row["status"] == 200 and not row["stream"]:
                try:
                    reply = providers[row["api"]].read_reply(row["body"])
                except (ValueError, LookupError, TypeError):
                    continue
                reasoning, answer = split_reasoning(reply.text)
                assert "think>" not in answer
                assert reasoning or answer == reply.text
                apart, inline = apart + bool(reply.reasoning), inline + bool(reasoning)
    assert (apart, inline) == (62, 6)


def test_a_responses_commentary_is_no_part_of_its_answer():
    def said(text, **fields):
        return {"type": "message", "content": [{"type": "output_text", "text": text}], **fields}

    read, remark = APIS["responses"].read_reply, said("I will check.", phase="commentary")
    reply = read({"output": [remark, said("They are fine.", phase="final_answer")]})
    assert (reply.text, reply.reasoning) == ("They are fine.", "I will check.")
    assert read({"output": [remark]}).text == ""
    assert read({"status": "completed", "output": [said("They", status="incomplete")]}).stop == "cut_off"
