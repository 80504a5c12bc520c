import pytest


@pytest.fixture
def save(tmp_path):
    """Writes a model's content under the suffix that it needs, and returns the path."""

    def write(content, suffix=None):
        path = tmp_path / f"net.{suffix or ('tflite' if content[4:8] == b'TFL3' else 'onnx')}"
        path.write_bytes(content)
        return path

    return write
