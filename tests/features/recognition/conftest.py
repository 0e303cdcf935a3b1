import pytest

from melmill.errors import SettingError
from melmill.features.recognition.model import find_model


@pytest.fixture(scope="session")
def tiny():
    """The folder of openai/whisper-tiny."""
    try:
        return find_model("openai/whisper-tiny").checkpoint.weights[0].parent
    except SettingError as error:
        pytest.skip(str(error))
