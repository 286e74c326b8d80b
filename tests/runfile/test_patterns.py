import pytest

from netviz.runfile.layers import matches


@pytest.mark.parametrize(
    ("patterns", "chosen"),
    [
        ("fc1", ["fc1"]),
        ("fc*", ["fc1", "fc10"]),
        ("encoder", ["encoder.0", "encoder.attn.out"]),
        (["*.attn", "fc10, missing"], ["fc10", "encoder.attn.out"]),
        ("FC1", []),
    ],
)
def test_a_pattern_takes_a_layer_or_all_inside_a_module(patterns, chosen):
    assert [
        name for name in ("fc1", "fc10", "encoder.0", "encoder.attn.out") if matches(name, patterns)
    ] == chosen
