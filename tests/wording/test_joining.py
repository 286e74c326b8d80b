import pytest

from netviz.basics.messages import first_few, language, name_list, sentences, tr
from netviz.wording.built_in import setting_name


@pytest.mark.parametrize(
    ("layer", "expected"), [("fc1", "传到 fc1 时"), ("输出", "传到输出时"), ("第 2 层", "传到第 2 层时")]
)
def test_a_name_in_a_chinese_sentence_has_spaces_only_beside_latin(layer, expected):
    message = (
        "Gradients shrink from {last:.2g} in the last layer to {first:.2g} in {layer}, which has moved by "
        "{moved:.3%} of its size."
    )
    with language("zh"):
        assert expected in tr(message, last=1.0, first=0.1, layer=layer, moved=0.01)


@pytest.mark.parametrize("count", range(5))
def test_english_names_are_listed_as_in_the_terminal(count):
    names = ["甲", "b", "c", "d"][:count]
    assert name_list(names, 3) == first_few(names, 3)


def test_chinese_has_its_own_punctuation():
    with language("zh"):
        assert name_list(["a", "b", "c"], 2) == "a、b 等"
        assert tr("{sentence}.", sentence="好 ") == "好。"
    assert sentences(["一。", "二。"]) == "一。二。" and sentences(["One.", "Two."]) == "One. Two."


def test_the_activation_setting_is_a_function_and_not_a_value():
    assert (setting_name("activation"), setting_name("bits")) == ("activation", "bits")
    with language("zh"):
        assert (setting_name("activation"), tr("activation")) == ("激活函数", "激活值")
