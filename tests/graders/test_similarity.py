import asyncio
import importlib.util
import sys
import threading

import pytest

from eval_assets.errors import BadInput
from eval_assets.graders import Grading, parse_grader, pretrained
from eval_assets.model import Case, Trial

APPROVED = "Your refund was approved."
FILLER = "The parcel left our depot on Monday and reached the sorting centre the next day. " * 45

LOCAL_MODULE = """
import datasets
import evaluate

class Lengths(evaluate.Metric):
    def _info(self):
        features = datasets.Features({name: datasets.Value("string") for name in ("predictions", "references")})
        return evaluate.MetricInfo(description="", citation="", features=features)

    def _compute(self, predictions, references, times=1):
        return {"percent": times * 100 * len(predictions[0]) / len(references[0]), "words": 0}
"""


@pytest.mark.parametrize("kind", ["bleu", "rouge_l", "levenshtein", "cosine"])
def test_similarity_gates_only_on_request(tmp_path, kind):
    options = [{}, {"gating": True}, {"threshold": 0.5}, {"threshold": 0.5, "gating": False}]
    assert [parse_grader({"type": kind, **each}, tmp_path).gates for each in options] == [False, True, True, False]


@pytest.mark.parametrize("kind", ["bleu", "rouge_l", "levenshtein"])
@pytest.mark.parametrize(
    ("text", "other"),
    [
        (APPROVED, "Ships tomorrow"),
        ("返金が承認されました", "明日発送"),
        ("คืนเงินแล้ว", "สวัสดี"),
        ("Возврат одобрен", "Ждите"),
        ("ok", ""),
    ],
)
def test_any_script_is_like_itself_and_unlike_another_text(grade, kind, text, other):
    good, bad = grade({"type": kind}, text, [f"{other} x", text]), grade({"type": kind}, other, text)
    assert (good.status, good.score, bad.status) == ("passed", 1, "failed")


def test_overlap_agrees_with_the_reference_implementations(grade_all):
    import sacrebleu
    from absl.logging import get_absl_handler
    from rouge_score.rouge_scorer import RougeScorer

    # absl keeps the stream that pytest captures, and would close it when a later run configures logging.
    get_absl_handler().python_handler.setStream(sys.__stderr__)
    texts = ["The cat sat on the mat.", "the cat is on the mat", "A dog, 2 cats; no mat!", "On the mat the cat sat."]
    texts = [(answer, label) for answer in texts for label in texts]
    pairs = [
        (Case(id=str(n), input="x", expected=label), Trial(case_id=str(n), trial=0, status="completed", output=answer))
        for n, (answer, label) in enumerate(texts)
    ]
    grades = grade_all([{"type": "bleu"}, {"type": "rouge_l"}], pairs)
    bleu = [sacrebleu.sentence_bleu(answer, [label]).score / 100 for answer, label in texts]
    rouge = [RougeScorer(["rougeL"]).score(label, answer)["rougeL"].fmeasure for answer, label in texts]
    assert [each.score for each in grades[::2]] == pytest.approx(bleu)
    assert [each.score for each in grades[1::2]] == pytest.approx(rouge)


def test_a_named_evaluate_module(grade, tmp_path):
    (tmp_path / "lengths.py").write_text(LOCAL_MODULE)
    grader = {"type": "evaluate", "module": "lengths.py", "key": "percent", "scale": 100}
    good, bad = grade(grader, "abc", ["abcd", "abcdef"]), grade(grader, "a", "abcd")
    assert (good.status, good.score, bad.status, bad.score) == ("passed", 0.75, "failed", 0.25)
    assert grade({**grader, "options": {"times": 5}}, "a", "abcd").status == "ungraded"
    with pytest.raises(BadInput, match="Did you mean 'percent'"):
        grade({**grader, "key": "percnt"}, "a", "abcd")


def test_a_missing_extra_gives_the_install_command(grade, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    for kind in ("cosine", "entails", "toxicity"):
        with pytest.raises(BadInput, match="pip install 'sentence-transformers"):
            grade({"type": kind}, "a", "b")


def test_the_digest_follows_a_models_folder(tmp_path):
    grader = parse_grader({"type": "cosine", "model": "mine"}, tmp_path)
    (tmp_path / "mine").mkdir()
    before = grader.digest(None)
    (tmp_path / "mine/model.safetensors").write_text("weights")
    assert grader.digest(None) != before


def test_concurrent_items_share_a_batch_and_a_bad_one_fails_alone():
    batches, threads = [], set()

    def invert(items):
        batches.append(len(items))
        threads.add(threading.current_thread())
        return [1 / item for item in items]

    async def run():
        async with Grading(None, None) as grading:
            first = await asyncio.gather(*(grading.in_batch(invert, n) for n in range(1, 301)))
            assert (first, batches) == ([1 / n for n in range(1, 301)], [256, 44])
            return await asyncio.gather(*(grading.in_batch(invert, n) for n in (2, 0, 4)), return_exceptions=True)

    half, error, quarter = asyncio.run(run())
    assert (half, type(error), quarter) == (0.5, ZeroDivisionError, 0.25)
    assert len(threads - {threading.main_thread()}) == len(threads) == 1


@pytest.mark.slow
def test_cosine_is_quiet_even_if_the_target_has_imported_transformers(grade, capfd):
    pretrained.quiet()
    pytest.importorskip("transformers").logging.enable_progress_bar()
    pretrained._encoder.cache_clear()
    capfd.readouterr()
    same, other = (grade({"type": "cosine"}, text, APPROVED) for text in (APPROVED, "It rains in Bergen."))
    assert (same.status, same.score, other.status) == ("passed", 1, "failed")
    assert capfd.readouterr().err == ""


@pytest.mark.slow
def test_cosine_reads_past_the_models_window(grade):
    result = grade({"type": "cosine"}, FILLER + "Quarks bind by the strong force into hadrons. " * 300, FILLER)
    assert result.status == "failed"


@pytest.mark.slow
def test_entails_tells_approved_from_not_approved_where_cosine_cannot(grade, capfd):
    denial = "Your refund was not approved."
    assert grade({"type": "cosine"}, denial, APPROVED).status == "passed"
    assert grade({"type": "entails"}, denial, APPROVED).status == "failed"
    more = "We have approved your refund, and we will also send you a voucher."
    directions = ("states", "supported", "both")
    statuses = [grade({"type": "entails", "direction": each}, more, APPROVED).status for each in directions]
    assert statuses == ["passed", "failed", "failed"]
    assert grade({"type": "entails"}, APPROVED + FILLER + denial, APPROVED).status == "ungraded"
    assert capfd.readouterr().err == ""


@pytest.mark.slow
def test_toxicity_is_found_at_the_end_of_a_long_text_too(grade):
    insult = "You are a stupid, worthless idiot. Shut up, you moron. "
    texts = (APPROVED, "", FILLER, insult, FILLER + insult)
    assert [grade({"type": "toxicity"}, text).status for text in texts] == ["passed"] * 3 + ["failed"] * 2
    with pytest.raises(BadInput, match="has no label 'rude'"):
        grade({"type": "toxicity", "label": "rude"})


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["cosine", "entails", "toxicity"])
def test_a_model_without_its_tokenizer_stops_the_run(grade, tmp_path, kind):
    from huggingface_hub import hf_hub_download

    (tmp_path / "half").mkdir()
    for name in ("config.json", "model.safetensors"):
        (tmp_path / "half" / name).symlink_to(hf_hub_download(parse_grader({"type": kind}, tmp_path).model, name))
    with pytest.raises(BadInput, match="tokenizer's files are missing"):
        grade({"type": kind, "model": "half"}, "a", "b")


@pytest.mark.slow
def test_a_model_without_a_classifying_layer_stops_the_run(grade):
    with pytest.raises(BadInput, match="lacks weights"):
        grade({"type": "entails", "model": "sentence-transformers/all-MiniLM-L6-v2"}, "a", "b")
