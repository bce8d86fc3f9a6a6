from tests.baselines.contract import Contract


class TestSASRec(Contract):
    name = "sasrec"


class TestBERT4Rec(Contract):
    name = "bert4rec"


class TestCaser(Contract):
    name = "caser"


class TestVAE(Contract):
    name = "vae"


class TestMF(Contract):
    name = "mf"


class TestLightGCN(Contract):
    name = "lightgcn"
