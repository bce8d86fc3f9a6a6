from tests.baselines.contract import Contract


class TestSASRec(Contract):
    name = "sasrec"


class TestBERT4Rec(Contract):
    name = "bert4rec"


class TestCaser(Contract):
    name = "caser"
