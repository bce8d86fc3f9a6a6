import pytest

from tests.baselines.contract import Contract

QUICK = {"label_windows": 2}


class TestBlend(Contract):
    name = "blend"
    parameters = QUICK


class TestBlendWithRepeats(Contract):
    name = "blend"
    parameters = QUICK
    log = {"repeats": True}


@pytest.mark.slow
class TestFourthPlace(Contract):
    name = "kion-4th"
    parameters = QUICK


@pytest.mark.slow
class TestFifthPlace(Contract):
    name = "kion-5th"
    parameters = QUICK


@pytest.mark.slow
class TestThirdPlace(Contract):
    name = "kion-3rd"
    parameters = QUICK | {"sources.bpr.threads": 1, "sources.lightfm.threads": 1}


@pytest.mark.slow
class TestFirstPlace(Contract):
    name = "kion-1st"
    parameters = QUICK | {"sources.bpr.threads": 1}


@pytest.mark.slow
class TestSecondPlace(TestFirstPlace):
    name = "kion-2nd"


@pytest.mark.slow
class TestFullBlend(TestThirdPlace):
    name = "blend-full"
