import json

import jsonschema
import pytest
from helpers.project import CHECKOUT

from eval_assets.config.document import read_document
from eval_assets.config.json_schema import json_schema

CONFIGS = [
    CHECKOUT / "evals.yaml",
    CHECKOUT / "eval_assets/cli/starter/evals.yaml",
    *CHECKOUT.glob("examples/*/*.yaml"),
]
VALIDATOR = jsonschema.Draft7Validator(json_schema())


def with_variables(value):
    if isinstance(value, dict):
        return {key: with_variables(each) for key, each in value.items()}
    return [with_variables(each) for each in value] if isinstance(value, list) else value and "${NAME:-1}"


def test_the_command_prints_a_valid_schema(project):
    printed = json.loads(project.cli("schema").out)
    jsonschema.Draft7Validator.check_schema(printed)
    assert printed == VALIDATOR.schema


@pytest.mark.parametrize("path", CONFIGS, ids=lambda path: str(path.relative_to(CHECKOUT)))
def test_each_example_fits_also_with_a_variable_for_every_value(path):
    config = read_document(path).data
    VALIDATOR.validate(config)
    VALIDATOR.validate(with_variables(config))


@pytest.mark.parametrize(
    "config",
    [
        {"toxicity": {"by": "judge"}},
        {"judge": {"provider": "openai", "model": None}},
        {"production": {"files": "logs/*.jsonl", "personal": "name"}},
        {"tiers": {"prime": {"variants": {"robustness": "lowercase"}, "skills": {"tone": None}}}},
    ],
)
def test_the_loaders_short_forms_fit(config):
    assert VALIDATOR.is_valid(config)


@pytest.mark.parametrize(
    "config",
    [
        {"skils": {}},
        {"limits": {"concurrency": "many"}},
        {"limits": {"concurrency": 0}},
        {"skills": {"a b": {}}},
        {"skills": {"a": {"graders": [{"type": "mach"}]}}},
        {"skills": {"a": {"graders": [{"type": "regex"}]}}},
        {"skills": {"a": {"gate": {"min": 90}}}},
    ],
)
def test_a_mistake_does_not_fit(config):
    assert not VALIDATOR.is_valid(config)
