from tests.baselines.contract import Contract


class TestPopular(Contract):
    name = "popular"
    parameters = {"smoothing": 20}


class TestOwnHistory(Contract):
    name = "history"
    log = {"repeats": True}


class TestItemKNN(Contract):
    name = "itemknn"


class TestCosineKNN(Contract):
    name = "itemknn"
    parameters = {"weighting": "cosine"}


class TestBM25KNN(Contract):
    name = "itemknn"
    parameters = {"weighting": "bm25"}


class TestCovisit(Contract):
    name = "covisit"


class TestEASE(Contract):
    name = "ease"


class TestALS(Contract):
    name = "als"


class TestBPR(Contract):
    name = "bpr"
    parameters = {"threads": 1}


class TestLightFM(Contract):
    name = "lightfm"
    parameters = {"threads": 1}
