from distcrawl.core.recent import Recent


def test_the_keys_that_were_set_last_are_kept():
    recent = Recent[str, int](2)
    recent["a"], recent["b"], recent["a"] = 1, 2, 3
    assert recent.setdefault("c", 4) == 4
    assert recent == {"a": 3, "c": 4}
