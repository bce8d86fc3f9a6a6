import pytest

from tests.baselines.planted import GENRES


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    """The folder of a real sentence-transformers model that counts the planted log's words."""
    library = pytest.importorskip("sentence_transformers")
    from sentence_transformers.sentence_transformer.modules import BoW

    folder = str(tmp_path_factory.mktemp("encoder"))
    model = library.SentenceTransformer(modules=[BoW([*GENRES, "my", "list"])], device="cpu")
    model.save(folder, create_model_card=False)
    return folder


@pytest.fixture
def unedited_code(monkeypatch):
    """Other tests write and import modules, which would count as edits since the process began."""
    monkeypatch.setattr("psutil.Process.create_time", lambda process: float("inf"))
