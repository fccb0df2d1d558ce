import pytest

from opengait_gouda import GoudaError
from opengait_gouda.recipes import parse_block, parse_settings


def test_the_default_is_fast_and_the_papers_values_are_the_papers():
    assert parse_block({"source_checkpoint": "a.pt"})[0].recipe == "fast"
    s = parse_settings({"recipe": "paper"})
    assert (s.margin, s.similar_view, s.cross_view, s.curriculum) == (0.2, 10, 20, (10, 25, 50, 100))
    assert (s.repeats, s.batch_triplets, s.lr, s.weight_decay, s.neighbours, s.holdout) == (10, 32, 1e-5, 5e-4, 5, 10)


def test_bad_keys_and_values_are_all_named():
    with pytest.raises(GoudaError) as caught:
        parse_block({"recipe": "paper", "repeat": 3, "ouput": "a", "lr": "fast", "margin": -1, "seed": True})
    expected = ('mean "repeats"', 'mean "output"', "gouda.lr", "gouda.margin", "gouda.seed", "checkpoint is required")
    assert all(words in str(caught.value) for words in expected)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"margin": 1}, 'no effect.*"recipe: paper"'),
        ({"recipe": "instant", "lr": 0.1}, "no effect"),
        ({"recipe": "papper"}, 'Did you mean "paper"'),
        ({"curriculum": [0.1, 1]}, "percent"),
        ({"similar_view": 30}, "exceed"),
        ({"select_by": "peple"}, 'Did you mean "people"'),
        ({"labelled": [8]}, "in quotes"),
    ],
)
def test_mistakes_say_what_to_do(values, message):
    with pytest.raises(GoudaError, match=message):
        parse_settings(values)


def test_numbers_as_yaml_reads_them_and_another_recipes_defaults():
    assert parse_settings({"lr": "1e-4", "margin": 0.2, "mining_margin": None}).lr == 1e-4
