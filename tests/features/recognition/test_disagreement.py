import pytest

from melmill.features.recognition.disagreement import error_rate, joined


@pytest.mark.parametrize(
    ("text", "heard", "language", "rate"),
    [
        ("MISTER JONES PAID FIVE DOLLARS IN NINETEEN TEN", "Mr. Jones paid $5, in 1910.", "en", 0),
        ("to-day [noise] it's every one", "Today its everyone!", "en", 0),
        ("I have five cats", "I have 6 cats", "en", 1 / 4),
        ("the cat sat on the mat", "the cat sat on a mat today", "en", 2 / 6),
        ("the cat sat", "", None, 1),
        ("Sie kam um zwölf, für 1.000 Euro zur Straße", "sie kam um 12 für 1000 euro zur strasse", "de", 0),
        ("Sie hat 3 Hunde", "sie hat 4 Hunde", "de", 1 / 4),
        ("今天 天气 很好。", "今天天汽很好", "zh", 1 / 6),
        ("ＡＢＣを三つ買った", "abcを3つ買った。", "ja", 0),
        ("वह घर गया", "वह घर गयी।", "hi", 1 / 3),
        ("كَتَبَ الوَلَدُ", "كتب الولد", "ar", 0),
    ],
)
def test_only_what_was_said_counts(text, heard, language, rate):
    assert error_rate(text, heard, language) == pytest.approx(rate)


def test_passages_are_joined_as_their_script_has_it():
    assert joined(["One.", "Two", "今天。", "天气", "很好"]) == "One. Two 今天。天气很好"
