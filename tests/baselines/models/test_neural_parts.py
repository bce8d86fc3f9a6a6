"""Each quick way of computing something, against the plain way."""

import numpy as np
import pytest
import torch
from scipy import sparse

from kion_baselines import History, create
from kion_baselines.models.neural.caser import HorizontalFilters, VerticalFilters
from kion_baselines.models.neural.parts.data import PADDING, Interactions, TrainingSplit, held_out
from kion_baselines.models.neural.parts.graph import Graph
from kion_baselines.models.neural.parts.losses import _LogDenominators, sampled_softmax_loss
from kion_baselines.models.neural.parts.recbole import sequential_network
from kion_baselines.models.neural.parts.sampling import NegativeSampler
from kion_baselines.models.neural.parts.sequences import training_sequences
from tests.baselines.planted import planted_holdout


@pytest.fixture(scope="module")
def history():
    return History(planted_holdout().release)


@pytest.fixture
def sampler(history, monkeypatch):
    monkeypatch.setattr("kion_baselines.models.neural.parts.sampling._EVENTS_PER_PERIOD", 500)
    return NegativeSampler(history, by_popularity=True)


@pytest.fixture
def random():
    torch.manual_seed(0)
    return np.random.default_rng(0)


@pytest.mark.parametrize(
    ("kind", "kernel"),
    [(HorizontalFilters, (1, 6)), (HorizontalFilters, (3, 6)), (VerticalFilters, (5, 1))],
)
def test_filters_match_the_convolutions(kind, kernel, random):
    convolution, items = torch.nn.Conv2d(1, 4, kernel), torch.randn(7, 1, 5, 6)
    torch.testing.assert_close(kind(convolution)(items), convolution(items))


def test_propagation_and_its_gradient_match_powers_of_the_matrix(random):
    edges = sparse.random_array((4, 6), density=0.5, rng=random, format="csr", dtype=np.float32)
    matrix = torch.as_tensor(sparse.block_array([[None, edges], [edges.T, None]]).toarray())
    table, probe = torch.randn(10, 3, requires_grad=True), torch.randn(10, 3)
    plain = sum(matrix.matrix_power(power) for power in range(4)) @ table / 4
    quick = torch.cat(Graph(edges, 3)(table[:4], table[4:]))
    torch.testing.assert_close(quick, plain)
    torch.testing.assert_close(
        *(torch.autograd.grad(each, table, probe) for each in (quick, plain))
    )


def vectors_and_tokens(name, history, users, last):
    """A briefly trained network, its vectors for the users, and their items as RecBole's input."""
    model = create(name, length=5, targets=2000, validation=0, device="cpu").model
    model.fit(history)
    items = history.events_of(users, last)[0]
    rows = torch.as_tensor(items.items + 1).long().split(items.lengths.tolist())
    tokens = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)
    vectors = model.user_vectors(Interactions.of(history), users)
    return model.network, vectors, tokens, torch.as_tensor(items.lengths)


def test_sasrec_equals_recboles_forward_pass(history):
    network, ours, tokens, lengths = vectors_and_tokens("sasrec", history, np.arange(50), 5)
    assert lengths.min() < lengths.max()
    torch.testing.assert_close(ours, network(tokens, lengths))


def test_bert4rec_equals_recboles_forward_pass(history):
    # RecBole drops the oldest item to make room for the mask, so it is given one more.
    users = np.flatnonzero(history.lengths > 5)
    network, ours, tokens, lengths = vectors_and_tokens("bert4rec", history, users, 6)
    network.mask_token = history.n_items + 1
    states = network(network.reconstruct_test_data(tokens, lengths))
    torch.testing.assert_close(ours, network.gather_indexes(states, lengths - 1))


def test_caser_equals_recboles_forward_pass_with_its_own_convolutions(history):
    users = np.flatnonzero(history.lengths >= 5)
    network, ours, tokens, _ = vectors_and_tokens("caser", history, users, 5)
    sizes = {"embedding_size": 64, "nh": 8, "nv": 2, "dropout_prob": 0, "reg_weight": 0}
    theirs = sequential_network("Caser", 5, **sizes)
    theirs.item_embedding, theirs.user_embedding = network.item_embedding, network.user_embedding
    theirs.load_state_dict(network.state_dict())
    torch.testing.assert_close(ours, theirs(torch.as_tensor(users), tokens))


def test_sequences_make_each_event_but_a_users_first_a_target_once(history):
    model = create("sasrec", length=4).model
    batches = training_sequences(model.split(history, 0), model.config)
    targets = np.concatenate([sequences[:, 1:].ravel() for sequences in batches])
    expected = np.setdiff1d(np.arange(len(history.items)), history.starts)
    np.testing.assert_array_equal(np.sort(targets[targets != PADDING]), expected)


def test_validation_takes_the_last_window_of_a_few_returning_users(history, random):
    held = held_out(Interactions.of(history), 0.2, random, at_the_end=True)
    last_window = history.ages <= 1
    chosen = np.isin(history.users, history.users[held])
    np.testing.assert_array_equal(held, chosen & last_window)
    assert 0.1 < held.sum() / last_window.sum() < 0.3
    assert set(history.users[held]) <= set(history.users[~held])


def test_a_budget_keeps_the_newest_events(history):
    kept = Interactions.of(history).newest_events(100)
    np.testing.assert_array_equal(np.sort(history.ages[kept]), np.sort(history.ages)[:100])


def test_negatives_follow_the_shares_of_their_time(history, sampler, random):
    for age in (history.ages.min(), history.ages.max()):
        drawn = np.bincount(sampler.draw(np.full(50_000, age), random), minlength=history.n_items)
        expected = sampler.shares[sampler.period(age)]
        np.testing.assert_allclose(drawn / 50_000, expected, atol=0.003)
    assert abs(sampler.shares[0] - sampler.shares[-1]).max() > 0.01


def test_a_sample_stands_for_the_catalogue(history, sampler, random):
    totals = np.zeros(history.n_items)
    for _ in range(2000):
        items, probabilities = sampler.sample(np.arange(3), np.array([5, 7]), 40, random)
        assert {5, 7} <= set(items) and len(items) <= 43
        totals[items] += 1 / probabilities
    np.testing.assert_allclose(totals / 2000, 1, atol=0.2)


def test_softmax_over_every_item_is_cross_entropy_without_the_seen(history, sampler, random):
    events, users = Interactions.of(history), np.arange(20, dtype=np.int32)
    seen, targets = events.last(users, 100)
    vectors, table = torch.randn(20, 4), torch.randn(history.n_items, 4)
    data = TrainingSplit(events, events, 1, sampler, False, random)
    shares = torch.as_tensor(sampler.shares[sampler.period(events.ages[targets])])
    logits = (vectors @ table.T)[seen.rows] + shares.log()
    excluded = history.matrix(history.weights)[seen.rows].toarray() > 0
    excluded[np.arange(len(targets)), seen.items] = False
    plain = torch.nn.functional.cross_entropy(
        logits.masked_fill(torch.as_tensor(excluded), -torch.inf),
        torch.as_tensor(seen.items).long(),
        reduction="none",
    )
    ours = sampled_softmax_loss(
        vectors, table.__getitem__, data, targets, seen.rows, seen, history.n_items
    )
    torch.testing.assert_close(ours, plain)


def test_the_denominators_gradient_is_that_of_their_formula():
    generator = torch.Generator().manual_seed(0)
    vectors, items, weights = (
        torch.rand(shape, generator=generator, dtype=torch.float64, requires_grad=learnt)
        for shape, learnt in (((5, 3), True), ((7, 3), True), ((2, 7), False))
    )
    assert torch.autograd.gradcheck(
        _LogDenominators.apply, (vectors, items, weights, torch.tensor([0, 8, 9]))
    )
